// A stand-in for a PyTorch that colltrace was not checked with. It has the names of a few methods,
// but no C functions, no work queue and no options: reading through an argument would crash.

#include <chrono>
#include <cstdio>
#include <stdexcept>
#include <vector>

namespace at {
struct Tensor;
}

namespace c10d {
struct AllreduceOptions;
struct BroadcastOptions;

struct WorkPointer {
    long work;
    ~WorkPointer() {}
};

struct ProcessGroupGloo {
    virtual WorkPointer allreduce(std::vector<at::Tensor> &, const AllreduceOptions &);
    virtual WorkPointer broadcast(std::vector<at::Tensor> &, const BroadcastOptions &);
    virtual WorkPointer send(std::vector<at::Tensor> &, int peer, int tag);

    struct SendWork {
        bool wait(std::chrono::milliseconds);
    };
};

ProcessGroupGloo &group();
} // namespace c10d

using namespace c10d;

#ifdef LIBRARY
WorkPointer ProcessGroupGloo::allreduce(std::vector<at::Tensor> &, const AllreduceOptions &)
{
    return {42};
}

WorkPointer ProcessGroupGloo::broadcast(std::vector<at::Tensor> &, const BroadcastOptions &)
{
    throw std::runtime_error("refused");
}

// Each work has the address of the last, whose end nothing tells of.
WorkPointer ProcessGroupGloo::send(std::vector<at::Tensor> &, int, int)
{
    return {64};
}

bool ProcessGroupGloo::SendWork::wait(std::chrono::milliseconds)
{
    return true;
}

ProcessGroupGloo &c10d::group()
{
    static ProcessGroupGloo only;
    return only;
}
#else
template <class T> T &unreadable()
{
    return *reinterpret_cast<T *>(64);
}

// With an argument it sends twice, and waits only for the second.
int main(int argc, char **)
{
    auto &tensors = unreadable<std::vector<at::Tensor>>();
    if (argc > 1) {
        group().send(tensors, 1, 0);
        auto work = group().send(tensors, 1, 0).work;
        return !reinterpret_cast<ProcessGroupGloo::SendWork *>(work)->wait({});
    }
    try {
        group().broadcast(tensors, unreadable<BroadcastOptions>());
    } catch (const std::runtime_error &) {
        if (group().allreduce(tensors, unreadable<AllreduceOptions>()).work == 42)
            std::puts("done");
    }
}
#endif
