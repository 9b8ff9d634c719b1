//! Barriers in shared memory, which count arrivals and the bytes of asynchronous copies.

use crate::builder::{reserve_shared, shared_address};
use crate::check::{self, Checked};
use crate::control::branch;
use crate::error::invalid;
use crate::ir::{Arg, Class, Statement, args};
use crate::trace::{self, Feature, compute, emit, emit_if, locate, register};
use crate::{Arch, Builder, Int, Pred};

const BYTES: i64 = 8;

/// An array of `mbarrier` objects.
#[derive(Clone, Copy, Debug)]
pub struct Barriers {
    first: Int,
    count: i64,
}

impl Barriers {
    /// Allocates `count` barriers. One thread must [`init`](Barrier::init) each before any is used.
    #[track_caller]
    pub fn new(builder: &mut Builder, count: u32) -> Self {
        Self::named(builder, "barriers", count)
    }

    /// As [`new`](Self::new), with the identifier that the virtual GPU's reports call them by.
    #[track_caller]
    pub fn named(_builder: &mut Builder, name: &str, count: u32) -> Self {
        locate();
        if !name.starts_with(|c: char| c.is_ascii_alphabetic())
            || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        {
            trace::fail(invalid!(
                "`{name}` cannot name barriers: a name is a letter, then letters, digits and `_`"
            ));
        }
        let offset = reserve_shared(BYTES * i64::from(count), BYTES);
        check::name_mbarriers(name, offset, count.into());
        Self { first: shared_address(offset), count: count.into() }
    }

    /// The barrier at `index`.
    #[track_caller]
    pub fn at(self, index: impl Into<Int>) -> Barrier {
        locate();
        let index = index.into();
        if *index.range().start() >= self.count || *index.range().end() < 0 {
            trace::fail(invalid!("there is no barrier {index} among {}", self.count));
        }
        check::within(Checked::Offset, index, 0..=self.count - 1, Pred::TRUE);
        Barrier { address: self.first + index * BYTES, leader: None }
    }
}

/// One `mbarrier`. A phase completes when its arrivals and its expected bytes are all in, and the next
/// phase then begins.
#[doc(alias = "mbarrier", alias = "ClusterTransactionBarrier")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Barrier {
    address: Int,
    /// The rank of the block whose twin of it counts the bytes of a pair's copies.
    leader: Option<Int>,
}

impl Barrier {
    /// Starts phase 0, and sets the arrivals that complete each phase.
    #[track_caller]
    pub fn init(self, arrivals: i64) {
        locate();
        if !(1..1 << 20).contains(&arrivals) {
            trace::fail(invalid!("an mbarrier counts from 1 to 2^20 - 1 arrivals, not {arrivals}"));
        }
        emit("mbarrier.init.shared.b64", args![self.arg(), arrivals]);
    }

    /// Arrives, in the threads where `condition` holds.
    #[track_caller]
    pub fn arrive(self, condition: Pred) {
        locate();
        emit_if(condition, "mbarrier.arrive.shared.b64", args![register(Class::B64), self.arg()]);
    }

    /// Keeps the current phase open until this thread's earlier `cp.async` copies have landed, where `condition` holds. It is
    /// not one of the arrivals that the barrier was initialised for, and must come before the last of those.
    #[doc(alias = "cp.async.mbarrier.arrive", alias = "cpasync_barrier_arrive")]
    #[track_caller]
    pub fn track_cp_async(self, condition: Pred) {
        locate();
        emit_if(condition, "cp.async.mbarrier.arrive.shared.b64", args![self.arg()]);
    }

    /// Arrives at this barrier's twin in the block `rank` of the cluster, where `condition` holds. That tells
    /// the block that this thread's reads are over. To hand it data, use [`publish_to_block`](Self::publish_to_block).
    #[track_caller]
    pub fn arrive_in_block(self, rank: Int, condition: Pred) {
        locate();
        Feature::since_hopper("clusters").require();
        emit_if(condition, "mbarrier.arrive.shared::cluster.b64", args!["_", self.twin(rank)]);
    }

    /// As [`arrive_in_block`](Self::arrive_in_block), and releases this thread's writes to whoever waits there with
    /// [`wait_for_cluster`](Self::wait_for_cluster).
    #[track_caller]
    pub fn publish_to_block(self, rank: Int, condition: Pred) {
        locate();
        Feature::since_hopper("clusters").require();
        emit_if(
            condition,
            "mbarrier.arrive.release.cluster.shared::cluster.b64",
            args!["_", self.twin(rank)],
        );
    }

    fn twin(self, rank: Int) -> Arg {
        Arg::address(
            compute(Class::B32, "mapa.shared::cluster.u32", args![self.address.reg(Class::B32), rank.b32()]),
            0,
        )
    }

    /// Arrives, and makes the phase wait for `bytes` more of TMA's copies.
    #[track_caller]
    pub fn arrive_expecting(self, bytes: impl Into<Int>) {
        self.arrive_expecting_if(Pred::TRUE, bytes.into());
    }

    #[track_caller]
    pub(crate) fn arrive_expecting_if(self, condition: Pred, bytes: Int) {
        locate();
        Feature::since_hopper("mbarrier byte counts").require();
        emit_if(condition, "mbarrier.arrive.expect_tx.shared.b64", args!["_", self.arg(), bytes.b32()]);
    }

    /// Waits until the latest phase with this `parity`, 0 or 1, is complete. On a new barrier, parity 1 is.
    #[track_caller]
    pub fn wait(self, parity: impl Into<Int>) {
        self.wait_with("", parity.into());
    }

    /// As [`wait`](Self::wait), and acquires what other blocks [published](Self::publish_to_block) in that phase.
    #[track_caller]
    pub fn wait_for_cluster(self, parity: impl Into<Int>) {
        locate();
        Feature::since_hopper("clusters").require();
        self.wait_with(".acquire.cluster", parity.into());
    }

    #[track_caller]
    fn wait_with(self, ordering: &str, parity: Int) {
        locate();
        Feature::PARITY_WAIT.require();
        // `try_wait` sleeps in hardware; before Hopper there is only polling.
        let test = if trace::arch() >= Arch::Sm90a { "try_wait" } else { "test_wait" };
        let (complete, again) = (register(Class::Pred), trace::new_label("wait"));
        let operands = args![complete, self.arg(), parity.b32()];
        trace::statement(Statement::Label(again.clone()));
        emit(format!("mbarrier.{test}.parity{ordering}.shared.b64"), operands);
        branch(!Pred::of(complete), &again);
    }

    /// Makes TMA report to the twin in the block `leader`, which is this block or its peer.
    pub(crate) fn counted_in(self, leader: Int) -> Self {
        Self { leader: Some(leader), ..self }
    }

    /// The modifier and the operand with which TMA reports to it.
    pub(crate) fn for_tma(self) -> (&'static str, Arg) {
        self.leader.map_or_else(|| ("", self.arg()), |leader| (".cta_group::2", self.twin(leader)))
    }

    pub(crate) fn arg(self) -> Arg {
        self.address.address(Class::B32)
    }
}
