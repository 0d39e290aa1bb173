/* colltrace's C API: reports the calls of a library that colltrace cannot see by itself.
 * Generated from ffi/src/api by cbindgen. docs/api.md is its manual.
 *
 * Either link with -lcolltrace, after your communication libraries, or define COLLTRACE_OPTIONAL
 * and link nothing: the functions then do nothing unless libcolltrace.so is preloaded. That needs
 * position-independent code (-fPIC or -fPIE).
 *
 * Every function keeps errno, and accepts null pointers, stale handles and unknown numbers.
 * None may be called from a signal handler. */

#ifndef COLLTRACE_H
#define COLLTRACE_H

#include <stdint.h>

#define COLLTRACE_OP_BARRIER 1

#define COLLTRACE_OP_BROADCAST 2

#define COLLTRACE_OP_REDUCE 3

#define COLLTRACE_OP_ALL_REDUCE 4

#define COLLTRACE_OP_GATHER 5

#define COLLTRACE_OP_SCATTER 6

#define COLLTRACE_OP_ALL_GATHER 7

#define COLLTRACE_OP_ALL_TO_ALL 8

#define COLLTRACE_OP_REDUCE_SCATTER 9

/**
 * Any other call that all members make, such as one whose sizes differ by rank. Its arguments are
 * not compared.
 */
#define COLLTRACE_OP_OTHER_COLLECTIVE 10

#define COLLTRACE_OP_SEND 11

#define COLLTRACE_OP_RECV 12

/**
 * Connecting the members of a communicator that has just been registered.
 */
#define COLLTRACE_OP_COMM_INIT 13

/**
 * Also for a type that is not listed, with the count in bytes.
 */
#define COLLTRACE_TYPE_BYTE 0

#define COLLTRACE_TYPE_I8 1

#define COLLTRACE_TYPE_U8 2

#define COLLTRACE_TYPE_I16 3

#define COLLTRACE_TYPE_U16 4

#define COLLTRACE_TYPE_I32 5

#define COLLTRACE_TYPE_U32 6

#define COLLTRACE_TYPE_I64 7

#define COLLTRACE_TYPE_U64 8

#define COLLTRACE_TYPE_F16 9

#define COLLTRACE_TYPE_BF16 10

#define COLLTRACE_TYPE_F32 11

#define COLLTRACE_TYPE_F64 12

#define COLLTRACE_TYPE_F8_E4M3 13

#define COLLTRACE_TYPE_F8_E5M2 14

/**
 * One that is not listed, or not known.
 */
#define COLLTRACE_REDUCE_OTHER 0

#define COLLTRACE_REDUCE_SUM 1

#define COLLTRACE_REDUCE_PRODUCT 2

#define COLLTRACE_REDUCE_MAX 3

#define COLLTRACE_REDUCE_MIN 4

#define COLLTRACE_REDUCE_AVERAGE 5

/**
 * The call's work is done.
 */
#define COLLTRACE_OUTCOME_FINISHED 0

/**
 * It was handed to a device or a queue, and its end will not be reported.
 */
#define COLLTRACE_OUTCOME_QUEUED 1

/**
 * It failed, and may have involved other ranks.
 */
#define COLLTRACE_OUTCOME_FAILED 2

/**
 * It was turned down before it involved another rank, so the next call takes its place in the order.
 */
#define COLLTRACE_OUTCOME_REFUSED 3

/**
 * The `peer` or `tag` of a receive that takes any.
 */
#define COLLTRACE_ANY -1

/**
 * A registered communicator. 0 is none, and may be passed on like any other.
 */
typedef uint64_t colltrace_comm;

/**
 * One member's view of a communicator.
 */
typedef struct colltrace_comm_info {
    /**
     * `sizeof(colltrace_comm_info)`.
     */
    uint32_t struct_size;
    /**
     * This member's rank in it, from 0.
     */
    int32_t rank;
    /**
     * The number of members.
     */
    int32_t size;
    /**
     * The number of bytes at `id`.
     */
    uint32_t id_size;
    /**
     * Bytes that all members share, and that no other communicator of this library in the job has.
     */
    const void *id;
    /**
     * What reports call it, such as "tp". May be null.
     */
    const char *name;
    /**
     * The name of your library, the same on all members. May be null.
     */
    const char *library;
} colltrace_comm_info;

/**
 * A call that has begun. 0 is none, and may be passed on like any other.
 */
typedef uint64_t colltrace_call;

/**
 * What a call asks for. Fields that its operation has no use for are ignored.
 */
typedef struct colltrace_call_info {
    /**
     * `sizeof(colltrace_call_info)`.
     */
    uint32_t struct_size;
    /**
     * A `COLLTRACE_OP_` value.
     */
    uint32_t op;
    /**
     * The number of elements in one rank's share, or in the message.
     */
    uint64_t count;
    /**
     * A `COLLTRACE_TYPE_` value.
     */
    uint32_t datatype;
    /**
     * A `COLLTRACE_REDUCE_` value.
     */
    uint32_t reduce_op;
    /**
     * The root, destination or source, as a rank in the communicator.
     */
    int32_t peer;
    /**
     * A message's tag, from 0.
     */
    int32_t tag;
    /**
     * Queued calls with the same value run in order, as on a device's stream. It is never followed.
     */
    const void *stream;
    /**
     * The return address that reports show, such as `__builtin_return_address(0)`. If it is null,
     * they show the call of `colltrace_call_begin`.
     */
    const void *caller;
} colltrace_call_info;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Registers a communicator, and starts recording in this process. Nothing is sent, and `info` is
 * not kept. Returns 0 if recording is off or `info` makes no sense.
 */
colltrace_comm colltrace_comm_register(const struct colltrace_comm_info *info);

/**
 * Notes that a communicator has been destroyed. Its open calls can still be finished.
 */
void colltrace_comm_end(colltrace_comm comm);

/**
 * Records that a call begins. The rank counts as waiting in it until `colltrace_call_finish`.
 * Threads must take turns to begin the collectives of one communicator.
 */
colltrace_call colltrace_call_begin(colltrace_comm comm, const struct colltrace_call_info *info);

/**
 * Records how a call ended, from any thread. `outcome` is a `COLLTRACE_OUTCOME_` value, and `error`
 * your library's own code for a call that failed or was refused.
 */
void colltrace_call_finish(colltrace_call call, uint32_t outcome, int32_t error);

/**
 * Notes that this process starts a training step, for reports to name. It changes no verdict.
 */
void colltrace_step(uint64_t step);

/**
 * Writes this process's dump, and waits for that for at most 5 seconds.
 */
void colltrace_dump(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#ifdef COLLTRACE_OPTIONAL
#pragma weak colltrace_comm_register
#pragma weak colltrace_comm_end
#pragma weak colltrace_call_begin
#pragma weak colltrace_call_finish
#pragma weak colltrace_step
#pragma weak colltrace_dump

/* Without the library, the arguments are not evaluated. */
#define colltrace_comm_register(...) (colltrace_comm_register ? colltrace_comm_register(__VA_ARGS__) : 0)
#define colltrace_comm_end(...) (colltrace_comm_end ? colltrace_comm_end(__VA_ARGS__) : (void)0)
#define colltrace_call_begin(...) (colltrace_call_begin ? colltrace_call_begin(__VA_ARGS__) : 0)
#define colltrace_call_finish(...) (colltrace_call_finish ? colltrace_call_finish(__VA_ARGS__) : (void)0)
#define colltrace_step(...) (colltrace_step ? colltrace_step(__VA_ARGS__) : (void)0)
#define colltrace_dump() (colltrace_dump ? colltrace_dump() : (void)0)
#endif

#endif /* COLLTRACE_H */
