//! Calls that may wait for other ranks, and that we do not follow.
//!
//! They are noted all the same. A rank that waits in one would otherwise look absent, and be blamed.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use colltrace_trace::{Call, CommFlags, Op};

use super::fortran::wrap;
use super::{MISSING, SUCCESS, trace};
use crate::Opaque;
use crate::intercept::Intercepted;

/// Every parameter is a word that is passed on, so only their number matters.
macro_rules! noted {
    ($op:ident: $($name:ident($($argument:ident),*);)*) => {
        wrap! {$(
            fn $name($($argument: Opaque),*) |call| note(call, Op::$op);
        )*}
    };
}

fn note(call: Intercepted<'_>, op: Op) -> c_int {
    trace(
        call,
        |context, _| Some(context.enter(None, &Call::new(op))),
        |_, mpi, call, result| mpi.end(call, result),
    )
}

/// For calls that a rank may repeat while it waits. They take no slot, and are not progress.
macro_rules! polled {
    ($($name:ident($($argument:ident),*);)*) => {
        wrap! {$(
            fn $name($($argument: Opaque),*) |call| poll_one_sided(call);
        )*}
    };
}

fn poll_one_sided(call: Intercepted<'_>) -> c_int {
    trace(
        call,
        |context, mpi| {
            if !mpi.has_one_sided_calls.load(Relaxed) {
                mpi.recorder.communicators.flag_all(mpi.library, CommFlags::ONE_SIDED);
                mpi.has_one_sided_calls.store(true, Relaxed);
            }
            Some(context.recorder.calls.enter_one_sided(context.caller(0)))
        },
        |_, _, poll, _| drop(poll),
    )
}

polled! {
    MPI_Win_flush(rank, window);
    MPI_Win_flush_all(window);
    MPI_Win_flush_local(rank, window);
    MPI_Win_flush_local_all(window);
    MPI_Win_sync(window);
    MPI_Win_test(window, is_done);
    MPI_Fetch_and_op(origin, result, datatype, rank, place, op, window);
    MPI_Compare_and_swap(origin, expected, result, datatype, rank, place, window);
    MPI_Put(origin, count, datatype, rank, place, far_count, far_type, window);
    MPI_Put_c(origin, count, datatype, rank, place, far_count, far_type, window);
    MPI_Get(origin, count, datatype, rank, place, far_count, far_type, window);
    MPI_Get_c(origin, count, datatype, rank, place, far_count, far_type, window);
    MPI_Rput(origin, count, datatype, rank, place, far_count, far_type, window, request);
    MPI_Rput_c(origin, count, datatype, rank, place, far_count, far_type, window, request);
    MPI_Rget(origin, count, datatype, rank, place, far_count, far_type, window, request);
    MPI_Rget_c(origin, count, datatype, rank, place, far_count, far_type, window, request);
    MPI_Accumulate(origin, count, datatype, rank, place, far_count, far_type, op, window);
    MPI_Accumulate_c(origin, count, datatype, rank, place, far_count, far_type, op, window);
    MPI_Raccumulate(origin, count, datatype, rank, place, far_count, far_type, op, window, request);
    MPI_Raccumulate_c(origin, count, datatype, rank, place, far_count, far_type, op, window, request);
    MPI_Get_accumulate(origin, count, datatype, result, room, result_type, rank, place, far_count, far_type, op, window);
    MPI_Get_accumulate_c(origin, count, datatype, result, room, result_type, rank, place, far_count, far_type, op, window);
    MPI_Rget_accumulate(origin, count, datatype, result, room, result_type, rank, place, far_count, far_type, op, window, request);
    MPI_Rget_accumulate_c(origin, count, datatype, result, room, result_type, rank, place, far_count, far_type, op, window, request);
}

wrap! {
    fn MPI_Parrived(request: Opaque, partition: c_int, has_arrived: *mut c_int) |call| trace(
        call,
        |_, _| Some(()),
        |context, _, (), result| if result == SUCCESS && *has_arrived == 0 {
            context.recorder.calls.probe_missed(context.caller(0), None, &Call::new(Op::Probe));
        },
    );
}

noted! { OneSided:
    MPI_Win_post(group, assertions, window);
    MPI_Win_start(group, assertions, window);
    MPI_Win_complete(window);
    MPI_Win_wait(window);
    MPI_Win_lock(kind, rank, assertions, window);
    MPI_Win_lock_all(assertions, window);
    MPI_Win_unlock(rank, window);
    MPI_Win_unlock_all(window);
}

noted! { File:
    MPI_File_get_position_shared(file, offset);
    MPI_File_read_shared(file, buffer, count, datatype, status);
    MPI_File_read_shared_c(file, buffer, count, datatype, status);
    MPI_File_iread_shared(file, buffer, count, datatype, request);
    MPI_File_iread_shared_c(file, buffer, count, datatype, request);
    MPI_File_write_shared(file, buffer, count, datatype, status);
    MPI_File_write_shared_c(file, buffer, count, datatype, status);
    MPI_File_iwrite_shared(file, buffer, count, datatype, request);
    MPI_File_iwrite_shared_c(file, buffer, count, datatype, request);
}

noted! { BufferDetach:
    MPI_Buffer_detach(buffer, size);
    MPI_Buffer_detach_c(buffer, size);
}

noted! { Setup:
    MPI_Comm_join(socket, out);
    MPI_Comm_set_info(comm, info);
    MPI_Lookup_name(service, info, port);
    MPI_Session_init(info, handler, session);
    MPI_Session_finalize(session);
    MPI_Comm_create_from_group(group, tag, info, handler, out);
    MPI_Intercomm_create_from_groups(group, leader, far_group, far_leader, tag, info, handler, out);
    MPI_Barrier_init(comm, info, request);
    MPI_Bcast_init(buffer, count, datatype, root, comm, info, request);
    MPI_Bcast_init_c(buffer, count, datatype, root, comm, info, request);
    MPI_Reduce_init(send, recv, count, datatype, op, root, comm, info, request);
    MPI_Reduce_init_c(send, recv, count, datatype, op, root, comm, info, request);
    MPI_Allreduce_init(send, recv, count, datatype, op, comm, info, request);
    MPI_Allreduce_init_c(send, recv, count, datatype, op, comm, info, request);
    MPI_Scan_init(send, recv, count, datatype, op, comm, info, request);
    MPI_Scan_init_c(send, recv, count, datatype, op, comm, info, request);
    MPI_Exscan_init(send, recv, count, datatype, op, comm, info, request);
    MPI_Exscan_init_c(send, recv, count, datatype, op, comm, info, request);
    MPI_Reduce_scatter_init(send, recv, count, datatype, op, comm, info, request);
    MPI_Reduce_scatter_init_c(send, recv, count, datatype, op, comm, info, request);
    MPI_Reduce_scatter_block_init(send, recv, count, datatype, op, comm, info, request);
    MPI_Reduce_scatter_block_init_c(send, recv, count, datatype, op, comm, info, request);
    MPI_Gather_init(send, count, datatype, recv, room, recv_type, root, comm, info, request);
    MPI_Gather_init_c(send, count, datatype, recv, room, recv_type, root, comm, info, request);
    MPI_Scatter_init(send, count, datatype, recv, room, recv_type, root, comm, info, request);
    MPI_Scatter_init_c(send, count, datatype, recv, room, recv_type, root, comm, info, request);
    MPI_Allgather_init(send, count, datatype, recv, room, recv_type, comm, info, request);
    MPI_Allgather_init_c(send, count, datatype, recv, room, recv_type, comm, info, request);
    MPI_Alltoall_init(send, count, datatype, recv, room, recv_type, comm, info, request);
    MPI_Alltoall_init_c(send, count, datatype, recv, room, recv_type, comm, info, request);
    MPI_Gatherv_init(send, count, datatype, recv, counts, offsets, recv_type, root, comm, info, request);
    MPI_Gatherv_init_c(send, count, datatype, recv, counts, offsets, recv_type, root, comm, info, request);
    MPI_Scatterv_init(send, counts, offsets, datatype, recv, room, recv_type, root, comm, info, request);
    MPI_Scatterv_init_c(send, counts, offsets, datatype, recv, room, recv_type, root, comm, info, request);
    MPI_Allgatherv_init(send, count, datatype, recv, counts, offsets, recv_type, comm, info, request);
    MPI_Allgatherv_init_c(send, count, datatype, recv, counts, offsets, recv_type, comm, info, request);
    MPI_Alltoallv_init(send, counts, offsets, datatype, recv, rooms, recv_offsets, recv_type, comm, info, request);
    MPI_Alltoallv_init_c(send, counts, offsets, datatype, recv, rooms, recv_offsets, recv_type, comm, info, request);
    MPI_Alltoallw_init(send, counts, offsets, datatype, recv, rooms, recv_offsets, recv_type, comm, info, request);
    MPI_Alltoallw_init_c(send, counts, offsets, datatype, recv, rooms, recv_offsets, recv_type, comm, info, request);
    MPI_Neighbor_allgather_init(send, count, datatype, recv, room, recv_type, comm, info, request);
    MPI_Neighbor_allgather_init_c(send, count, datatype, recv, room, recv_type, comm, info, request);
    MPI_Neighbor_alltoall_init(send, count, datatype, recv, room, recv_type, comm, info, request);
    MPI_Neighbor_alltoall_init_c(send, count, datatype, recv, room, recv_type, comm, info, request);
    MPI_Neighbor_allgatherv_init(send, count, datatype, recv, counts, offsets, recv_type, comm, info, request);
    MPI_Neighbor_allgatherv_init_c(send, count, datatype, recv, counts, offsets, recv_type, comm, info, request);
    MPI_Neighbor_alltoallv_init(send, counts, offsets, datatype, recv, rooms, recv_offsets, recv_type, comm, info, request);
    MPI_Neighbor_alltoallv_init_c(send, counts, offsets, datatype, recv, rooms, recv_offsets, recv_type, comm, info, request);
    MPI_Neighbor_alltoallw_init(send, counts, offsets, datatype, recv, rooms, recv_offsets, recv_type, comm, info, request);
    MPI_Neighbor_alltoallw_init_c(send, counts, offsets, datatype, recv, rooms, recv_offsets, recv_type, comm, info, request);
}
