//! Calls that may wait for other ranks, and that we do not follow: one-sided and file calls.
//!
//! They are noted all the same. A rank that waits in one would otherwise look absent, and be blamed.

use colltrace_trace::{Call, Op};

use super::{MISSING, trace};
use crate::Opaque;
use crate::binding::wrap;

/// Every parameter is a word that is passed on, so only their number matters.
macro_rules! noted {
    ($op:ident: $($name:ident($($argument:ident),*);)*) => {
        wrap! {$(
            fn $name($($argument: Opaque),*) |call| trace(
                call,
                |context, _| Some(context.enter(None, &Call::new(Op::$op))),
                |_, mpi, call, result| mpi.end(call, result),
            );
        )*}
    };
}

noted! { OneSided:
    MPI_Win_create(base, size, unit, info, comm, window);
    MPI_Win_create_c(base, size, unit, info, comm, window);
    MPI_Win_allocate(size, unit, info, comm, base, window);
    MPI_Win_allocate_c(size, unit, info, comm, base, window);
    MPI_Win_allocate_shared(size, unit, info, comm, base, window);
    MPI_Win_allocate_shared_c(size, unit, info, comm, base, window);
    MPI_Win_create_dynamic(info, comm, window);
    MPI_Win_free(window);
    MPI_Win_fence(assertions, window);
    MPI_Win_start(group, assertions, window);
    MPI_Win_complete(window);
    MPI_Win_wait(window);
    MPI_Win_lock(kind, rank, assertions, window);
    MPI_Win_lock_all(assertions, window);
    MPI_Win_unlock(rank, window);
    MPI_Win_unlock_all(window);
}

noted! { File:
    MPI_File_open(comm, name, mode, info, file);
    MPI_File_close(file);
    MPI_File_set_size(file, size);
    MPI_File_preallocate(file, size);
    MPI_File_set_view(file, offset, item, layout, representation, info);
    MPI_File_sync(file);
    MPI_File_read_all(file, buffer, count, datatype, status);
    MPI_File_read_all_c(file, buffer, count, datatype, status);
    MPI_File_write_all(file, buffer, count, datatype, status);
    MPI_File_write_all_c(file, buffer, count, datatype, status);
    MPI_File_read_at_all(file, offset, buffer, count, datatype, status);
    MPI_File_read_at_all_c(file, offset, buffer, count, datatype, status);
    MPI_File_write_at_all(file, offset, buffer, count, datatype, status);
    MPI_File_write_at_all_c(file, offset, buffer, count, datatype, status);
    MPI_File_read_ordered(file, buffer, count, datatype, status);
    MPI_File_write_ordered(file, buffer, count, datatype, status);
}

noted! { BufferDetach:
    MPI_Buffer_detach(buffer, size);
    MPI_Buffer_detach_c(buffer, size);
}
