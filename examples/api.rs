//! The C API from Rust, with no crate and nothing to link. Four threads are the ranks of a job
//! that ends well but computes nonsense, because rank 2 takes a maximum in step 5.
//!
//! ```sh
//! cargo build --example api
//! colltrace run -- target/debug/examples/api
//! ```

#![allow(unsafe_code)]

use std::sync::{Barrier, Mutex};

use colltrace::ReduceOp;

const RANKS: usize = 4;
const STEPS: u64 = 10;

/// The part of `colltrace.h` that this job needs. It does nothing unless the library is preloaded.
mod colltrace {
    use std::ffi::{CStr, c_char, c_void};
    use std::ptr::null;
    use std::sync::LazyLock;

    const OP_ALL_REDUCE: u32 = 4;
    const TYPE_F32: u32 = 11;
    const OUTCOME_FINISHED: u32 = 0;

    #[derive(Clone, Copy)]
    #[repr(u32)]
    pub enum ReduceOp {
        Sum = 1,
        Max = 3,
    }

    #[repr(C)]
    struct CommInfo {
        struct_size: u32,
        rank: i32,
        size: i32,
        id_size: u32,
        id: *const c_void,
        name: *const c_char,
        library: *const c_char,
    }

    #[repr(C)]
    struct CallInfo {
        struct_size: u32,
        op: u32,
        count: u64,
        datatype: u32,
        reduce_op: ReduceOp,
        peer: i32,
        tag: i32,
        stream: *const c_void,
        caller: *const c_void,
    }

    struct Api {
        comm_register: unsafe extern "C" fn(&CommInfo) -> u64,
        comm_end: extern "C" fn(u64),
        call_begin: extern "C" fn(u64, &CallInfo) -> u64,
        call_finish: extern "C" fn(u64, u32, i32),
        step: extern "C" fn(u64),
    }

    // SAFETY: each field has the type that `colltrace.h` gives its function.
    static API: LazyLock<Option<Api>> = LazyLock::new(|| unsafe {
        Some(Api {
            comm_register: find(c"colltrace_comm_register")?,
            comm_end: find(c"colltrace_comm_end")?,
            call_begin: find(c"colltrace_call_begin")?,
            call_finish: find(c"colltrace_call_finish")?,
            step: find(c"colltrace_step")?,
        })
    });

    /// # Safety
    /// `F` is the type of a pointer to the function.
    unsafe fn find<F>(name: &CStr) -> Option<F> {
        unsafe extern "C" {
            fn dlsym(handle: *const c_void, name: *const c_char) -> *const c_void;
        }
        // SAFETY: a null handle is the global scope, and the caller vouches for the type.
        unsafe {
            let address = dlsym(null(), name.as_ptr());
            (!address.is_null()).then(|| std::mem::transmute_copy(&address))
        }
    }

    pub fn step(step: u64) {
        API.as_ref().inspect(|api| (api.step)(step));
    }

    pub struct Comm(u64);

    impl Comm {
        /// The name serves as the id too, so no other communicator may have it.
        pub fn register(name: &CStr, rank: usize, size: usize) -> Comm {
            let info = CommInfo {
                struct_size: size_of::<CommInfo>() as u32,
                rank: rank as i32,
                size: size as i32,
                id_size: name.count_bytes() as u32,
                id: name.as_ptr().cast(),
                name: name.as_ptr(),
                library: c"threadccl".as_ptr(),
            };
            // SAFETY: the strings outlive the call.
            Comm(API.as_ref().map_or(0, |api| unsafe { (api.comm_register)(&info) }))
        }

        /// Runs `work` as an all-reduce of one `f32`.
        pub fn all_reduce<T>(&self, reduce_op: ReduceOp, work: impl FnOnce() -> T) -> T {
            let Some(api) = &*API else { return work() };
            let info = CallInfo {
                struct_size: size_of::<CallInfo>() as u32,
                op: OP_ALL_REDUCE,
                count: 1,
                datatype: TYPE_F32,
                reduce_op,
                peer: 0,
                tag: 0,
                stream: null(),
                caller: null(),
            };
            let call = (api.call_begin)(self.0, &info);
            let result = work();
            (api.call_finish)(call, OUTCOME_FINISHED, 0);
            result
        }
    }

    impl Drop for Comm {
        fn drop(&mut self) {
            API.as_ref().inspect(|api| (api.comm_end)(self.0));
        }
    }
}

fn all_reduce(rank: usize, value: f32, op: ReduceOp) -> f32 {
    static VALUES: Mutex<[f32; RANKS]> = Mutex::new([0.0; RANKS]);
    static EVERYONE: Barrier = Barrier::new(RANKS);
    VALUES.lock().unwrap()[rank] = value;
    EVERYONE.wait();
    let values = *VALUES.lock().unwrap();
    EVERYONE.wait();
    match op {
        ReduceOp::Sum => values.into_iter().sum(),
        ReduceOp::Max => values.into_iter().fold(f32::MIN, f32::max),
    }
}

fn train(rank: usize) {
    let world = colltrace::Comm::register(c"world", rank, RANKS);
    let mut total = 0.0;
    for step in 0..STEPS {
        colltrace::step(step);
        let op = if rank == 2 && step == 5 { ReduceOp::Max } else { ReduceOp::Sum }; // The bug.
        total += world.all_reduce(op, || all_reduce(rank, 1.0, op));
    }
    println!("rank {rank} ends with {total}");
}

fn main() {
    std::thread::scope(|threads| {
        for rank in 0..RANKS {
            threads.spawn(move || train(rank));
        }
    });
}
