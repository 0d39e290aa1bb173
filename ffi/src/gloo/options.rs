//! The root and the reduce op. PyTorch has no accessor for them, so these are the only layouts of its
//! own that we read, and only in the releases whose `c10d/Types.hpp` they were checked against.

use std::ops::RangeInclusive;

use colltrace_trace::{Call, ReduceOp};

use crate::Opaque;

/// As major and minor version.
pub(super) const CHECKED_RELEASES: RangeInclusive<(u8, u8)> = (2, 13)..=(2, 16);

/// A call's options, by how they start.
#[derive(Clone, Copy)]
pub(super) enum Options {
    None,
    Root(*const i64),
    Reduction(*const Reduction),
    RootedReduction(*const RootedReduction),
}

/// `c10d::ReduceOp`.
#[repr(C)]
pub(super) struct Reduction {
    _virtual_table: Opaque,
    _reference_counts: u64,
    op: u8,
    _factor: Opaque,
}

/// The start of `c10d::ReduceOptions`.
#[repr(C)]
pub(super) struct RootedReduction {
    reduction: Reduction,
    root: i64,
}

impl Options {
    /// # Safety
    /// The pointer is an argument of a call in progress, in one of the [`CHECKED_RELEASES`].
    pub(super) unsafe fn add_to(self, call: Call) -> Call {
        // SAFETY: the caller vouches for it.
        unsafe {
            match self {
                Options::None => call,
                Options::Root(root) => Call { peer: *root as i32, ..call },
                Options::Reduction(reduction) => Call { reduce_op: (*reduction).op(), ..call },
                Options::RootedReduction(both) => {
                    Call { peer: (*both).root as i32, reduce_op: (*both).reduction.op(), ..call }
                }
            }
        }
    }

    pub(super) fn add_unread_to(self, call: Call) -> Call {
        match self {
            Options::None | Options::Root(_) => call,
            _ => Call { reduce_op: ReduceOp::UNKNOWN, ..call },
        }
    }
}

impl Reduction {
    fn op(&self) -> ReduceOp {
        match self.op {
            0 => ReduceOp::SUM,
            1 => ReduceOp::AVERAGE,
            2 => ReduceOp::PRODUCT,
            3 => ReduceOp::MIN,
            4 => ReduceOp::MAX,
            5 => ReduceOp::BIT_AND,
            6 => ReduceOp::BIT_OR,
            7 => ReduceOp::BIT_XOR,
            8 => ReduceOp::USER,
            other => ReduceOp::vendor(other.into()),
        }
    }
}
