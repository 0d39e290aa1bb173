//! Turning MPI's arguments into the trace's words.
//!
//! The standard lets a program pass anything for an argument that is "not significant" on a rank,
//! such as a receive type on a gather's non-root. So only significant ones are ever looked at.

use std::ffi::c_int;

use colltrace_recorder::Comm;
use colltrace_trace::ring::SplitsRef;
use colltrace_trace::{ANY, Call, CallFlags, DataType, NO_PEER, Op, OpKind};

use super::Mpi;
use super::abi::Handle;
use crate::{Opaque, array};

const ANY_TAG: c_int = -1;

/// A count of items of a datatype.
#[derive(Clone, Copy)]
pub(super) struct Data(pub(super) i64, pub(super) Handle);

pub(super) fn data(count: impl Into<i64>, datatype: Handle) -> Data {
    Data(count.into(), datatype)
}

/// What a collective's arguments say on one member.
pub(super) struct Collective<'a> {
    mpi: &'a Mpi,
    rank: usize,
    size: usize,
    pub(super) call: Call,
    pub(super) splits: SplitsRef,
}

/// The size of each member's share.
pub(super) struct Shares<'a, C> {
    counts: &'a [C],
    datatypes: Datatypes,
}

#[derive(Clone, Copy)]
enum Datatypes {
    Common(Handle),
    ByMember(*const Handle),
}

impl Mpi {
    /// `call` with its data. Types that are not predefined are counted in bytes, which is all that
    /// ranks must agree on.
    #[inline]
    fn with_data(&self, call: Call, Data(count, datatype): Data) -> Call {
        let key = self.abi.key(datatype);
        let (count, dtype) = match self.abi.datatype(key) {
            Some(dtype) => (count as u64, dtype),
            None => (self.bytes(count, key), DataType::DERIVED),
        };
        Call { count, dtype, ..call }
    }

    fn bytes(&self, count: i64, datatype: usize) -> u64 {
        let size = || {
            self.abi
                .datatype(datatype)
                .map_or_else(|| self.queries.type_size(datatype), DataType::bytes)
        };
        if count <= 0 || datatype == 0 {
            0
        } else {
            (count as u64).wrapping_mul(size().unwrap_or(0))
        }
    }

    /// A send, receive or probe.
    #[inline]
    pub(super) fn message(
        &self,
        op: Op,
        comm: Option<Comm>,
        data: Option<Data>,
        peer: c_int,
        tag: c_int,
    ) -> Call {
        let mut call = Call { tag, ..Call::new(op) }.flagged(CallFlags::LOOSE_TYPE);
        if peer == self.abi.constants.no_process {
            return call.flagged(CallFlags::NO_EFFECT);
        }
        let is_send = op.kind() == OpKind::Send;
        let takes_any_source = !is_send && peer == self.abi.constants.any_source;
        call.peer = if takes_any_source { ANY } else { member(comm, peer) };
        call.flags.set(CallFlags::AT_MOST, !is_send);
        call.flags.set(CallFlags::WILDCARD, takes_any_source || (!is_send && tag == ANY_TAG));
        match data.filter(|_| comm.is_some()) {
            Some(data) => self.with_data(call, data),
            None => call.flagged(CallFlags::OP_ONLY),
        }
    }
}

/// The member that the job's `peer` means. They differ where a communicator joins two groups.
#[inline]
pub(super) fn member(comm: Option<Comm>, peer: c_int) -> i32 {
    if peer < 0 {
        NO_PEER
    } else {
        peer.saturating_add_unsigned(comm.map_or(0, |comm| comm.peers().0))
    }
}

impl<'a> Collective<'a> {
    #[inline]
    pub(super) fn new(mpi: &'a Mpi, comm: Comm, call: Call) -> Collective<'a> {
        let (rank, size) = comm.membership();
        Collective {
            mpi,
            rank: rank as usize,
            size: size as usize,
            call,
            splits: SplitsRef::default(),
        }
    }

    pub(super) fn is(&self, root: c_int) -> bool {
        self.rank == root as usize
    }

    pub(super) fn is_in_place(&self, buffer: Opaque) -> bool {
        buffer == self.mpi.abi.constants.in_place
    }

    #[inline]
    pub(super) fn data(&mut self, data: Data) -> &mut Self {
        self.call = self.mpi.with_data(self.call, data);
        self
    }

    pub(super) fn root(&mut self, root: c_int) -> &mut Self {
        self.call.peer = root;
        self
    }

    #[inline]
    pub(super) fn reduce_op(&mut self, op: Handle) -> &mut Self {
        self.call.reduce_op = self.mpi.abi.reduce_op(op);
        self
    }

    /// # Safety
    /// `counts` is null or has an item for each member.
    pub(super) unsafe fn shares<C>(&self, counts: *const C, datatype: Handle) -> Shares<'a, C> {
        // SAFETY: the caller vouches for it.
        let counts = unsafe { array(counts, self.size) };
        Shares { counts, datatypes: Datatypes::Common(datatype) }
    }

    /// # Safety
    /// `counts` and `datatypes` are each null or have an item for each member.
    pub(super) unsafe fn typed_shares<C>(
        &self,
        counts: *const C,
        datatypes: *const Handle,
    ) -> Shares<'a, C> {
        let members = if datatypes.is_null() { 0 } else { self.size };
        // SAFETY: the caller vouches for it.
        let counts = unsafe { array(counts, members) };
        Shares { counts, datatypes: Datatypes::ByMember(datatypes) }
    }

    /// This member's own share.
    pub(super) fn own<C: Copy + Into<i64>>(&self, shares: &Shares<'_, C>) -> Data {
        let datatype = match shares.datatypes {
            Datatypes::Common(datatype) => datatype,
            Datatypes::ByMember(_) => Handle(0),
        };
        data(shares.counts.get(self.rank).map_or(0, |&count| count.into()), datatype)
    }

    pub(super) fn splits<C: Copy + Into<i64>>(
        &mut self,
        send: Option<&Shares<'_, C>>,
        recv: Option<&Shares<'_, C>>,
    ) -> &mut Self {
        self.splits = self
            .mpi
            .recorder
            .splits(bytes_by_member(self.mpi, send), bytes_by_member(self.mpi, recv));
        self
    }
}

fn bytes_by_member<C: Copy + Into<i64>>(
    mpi: &Mpi,
    shares: Option<&Shares<'_, C>>,
) -> impl ExactSizeIterator<Item = u64> {
    let none = (&[][..], Datatypes::Common(Handle(0)));
    let (counts, datatypes) = shares.map_or(none, |shares| (shares.counts, shares.datatypes));
    // A datatype is asked about once, and only if there is an item of it.
    let mut common_size = None;
    counts.iter().map(|&count| count.into()).enumerate().map(
        move |(member, count): (usize, i64)| match datatypes {
            _ if count <= 0 => 0,
            Datatypes::Common(datatype) => (count as u64).wrapping_mul(
                *common_size.get_or_insert_with(|| mpi.bytes(1, mpi.abi.key(datatype))),
            ),
            // SAFETY: `typed_shares` was promised a datatype for each count.
            Datatypes::ByMember(all) => mpi.bytes(count, unsafe { mpi.abi.key_at(all, member) }),
        },
    )
}
