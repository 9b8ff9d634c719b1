//! Warp specialisation: which warps load, which multiply, and how they take turns.

use cute_ptx::prelude::*;

use crate::error::ensure;

/// The 32-bit registers of an SM.
const REGISTER_FILE: i64 = 1 << 16;

/// The registers of each thread after `setmaxnreg`.
#[doc(alias = "setmaxnreg")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegisterSplit {
    /// In the producer's warpgroup.
    pub producer: i64,
    /// In each consumer warpgroup.
    pub consumer: i64,
}

/// The warps of a warp-specialised block: the consumers, and after them the producer.
///
/// The consumers come first because `wgmma` and `tcgen05.ld` need warpgroups that start at a multiple of four warps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WarpRoles {
    consumer_warps: i64,
    has_mma_warp: bool,
    copy_warps: i64,
    registers: Option<RegisterSplit>,
}

impl WarpRoles {
    /// `consumer_warps` consumers and one producer warp.
    pub const fn new(consumer_warps: i64) -> Self {
        Self { consumer_warps, has_mma_warp: false, copy_warps: 0, registers: None }
    }

    /// Adds a warp that issues `tcgen05` MMAs. The consumers then only run the epilogue.
    #[must_use]
    pub const fn with_mma_warp(self) -> Self {
        Self { has_mma_warp: true, ..self }
    }

    /// Adds up to two warps whose lanes all copy, beside the producer's one thread. They load what TMA cannot address, such as
    /// scales or gathered rows.
    #[must_use]
    pub const fn with_copy_warps(self, copy_warps: i64) -> Self {
        Self { copy_warps, ..self }
    }

    /// Moves registers from the producer to the consumers. `setmaxnreg` acts on whole warpgroups, so the producer's
    /// warp gets three idle ones beside it, and the block has its SM to itself.
    #[must_use]
    pub fn with_registers(self, registers: impl Into<Option<RegisterSplit>>) -> Self {
        Self { registers: registers.into(), ..self }
    }

    /// The threads of a block.
    pub const fn threads(&self) -> u32 {
        let others = if self.registers.is_some() {
            WARPGROUP
        } else {
            (1 + self.has_mma_warp as i64 + self.copy_warps) * WARP
        };
        (self.consumer_warps * WARP + others) as u32
    }

    /// The calling thread's role.
    #[track_caller]
    pub fn thread(self, builder: &mut Builder) -> Result<ThreadRole> {
        ensure!((0..=2).contains(&self.copy_warps), "there are up to 2 copy warps, not {}", self.copy_warps);
        if let Some(RegisterSplit { producer, consumer }) = self.registers {
            let threads = self.consumer_warps * WARP;
            ensure!(
                threads % WARPGROUP == 0,
                "setmaxnreg needs whole warpgroups, not {threads} consumer threads"
            );
            let needed = producer * WARPGROUP + consumer * threads;
            ensure!(
                needed <= REGISTER_FILE,
                "the block would take {needed} registers, and an SM has {REGISTER_FILE}"
            );
            builder.blocks_per_sm(1);
        }
        Ok(ThreadRole { roles: self, warp: warp_uniform(thread_idx(0) / WARP) })
    }
}

/// One thread's part in [`WarpRoles`].
#[derive(Clone, Copy, Debug)]
pub struct ThreadRole {
    roles: WarpRoles,
    warp: Int,
}

impl ThreadRole {
    /// Runs `producer` in one thread, and `consumer` in each consumer warp with the number of its warpgroup.
    pub fn run(self, producer: impl FnOnce() -> Result, consumer: impl FnOnce(Int) -> Result) -> Result {
        self.run_with_copier(producer, |_| Ok(()), consumer)
    }

    /// As [`run`](Self::run), and runs `copier` in any [copy warps](WarpRoles::with_copy_warps), with the thread's number among them.
    pub fn run_with_copier(
        self,
        producer: impl FnOnce() -> Result,
        copier: impl FnOnce(Int) -> Result,
        consumer: impl FnOnce(Int) -> Result,
    ) -> Result {
        let WarpRoles { consumer_warps, registers, has_mma_warp, copy_warps } = self.roles;
        let warps_in_group = WARPGROUP / WARP;
        let as_consumer = || {
            if let Some(registers) = registers {
                raise_registers_to(registers.consumer);
            }
            consumer((self.warp / warps_in_group).assume_within(0..=(consumer_warps - 1) / warps_in_group))
        };
        let as_producer = || {
            if let Some(registers) = registers {
                lower_registers_to(registers.producer);
            }
            // Behind the producer's branch, ptxas would take a copy warp to have diverged, and keep it off the uniform datapath.
            let own = self.warp - (consumer_warps + 1 + i64::from(has_mma_warp));
            if_else(
                Pred::from(copy_warps > 0) & own.ge(0) & own.lt(copy_warps),
                || copier(own.assume_within(0..=copy_warps.max(1) - 1) * WARP + lane()),
                || self.in_producer(producer),
            )
        };
        if_else(self.warp.lt(consumer_warps), as_consumer, as_producer)
    }

    /// Runs `body` in the thread that is the producer.
    pub fn in_producer<R: Outcome>(self, body: impl FnOnce() -> R) -> Result {
        when(self.warp.equals(self.roles.consumer_warps), || when(elect_one(), body))
    }

    /// Runs `body` in one thread of [the MMA warp](WarpRoles::with_mma_warp), where `condition` holds.
    #[track_caller]
    pub fn in_mma_warp(self, condition: Pred, body: impl FnOnce() -> Result) -> Result {
        ensure!(self.roles.has_mma_warp, "these roles have no MMA warp; add one with `with_mma_warp`");
        when(self.warp.equals(self.roles.consumer_warps + 1) & condition, || when(elect_one(), body))
    }
}

/// Makes warpgroups enter a section one after another, in a cycle that starts with the first.
#[doc(alias = "OrderedSequenceBarrier")]
#[derive(Clone, Copy, Debug)]
pub struct OrderedBarrier {
    /// Each warpgroup waits at its own, at which the one before it arrives.
    barriers: Barriers,
    warpgroups: i64,
}

impl OrderedBarrier {
    /// Allocates and initialises the barriers. The block must synchronise before their first use, as it does in a later
    /// [`Ring::new`].
    pub fn new(builder: &mut Builder, warpgroups: u32) -> Result<Self> {
        let barriers = Barriers::named(builder, "order", warpgroups);
        let warpgroups = i64::from(warpgroups);
        when(thread_idx(0).equals(0), || {
            (0..warpgroups).for_each(|own| barriers.at(own).init(WARPGROUP / WARP))
        })?;
        Ok(Self { barriers, warpgroups })
    }

    /// One warpgroup's place in the cycle. Make it outside the loops that use it.
    pub fn for_warpgroup(self, warpgroup: Int) -> OrderedTurn {
        OrderedTurn {
            own: self.barriers.at(warpgroup),
            next: self.barriers.at((warpgroup + 1) % self.warpgroups),
            // Parity 1 passes on a new barrier, so the first warpgroup starts at once.
            parity: Var::int(1 - warpgroup.min(1), 0..=1),
            tiles_to_skip: Var::int(warpgroup, 0..=self.warpgroups - 1),
            warpgroups: self.warpgroups,
        }
    }
}

/// One warpgroup's place in an [`OrderedBarrier`].
#[derive(Clone, Copy, Debug)]
pub struct OrderedTurn {
    own: Barrier,
    next: Barrier,
    parity: Var<Int>,
    tiles_to_skip: Var<Int>,
    warpgroups: i64,
}

impl OrderedTurn {
    /// Waits until the warpgroup before this one has arrived.
    pub fn wait(&self) {
        let parity = self.parity.get();
        self.own.wait(parity);
        self.parity.set(1 - parity);
    }

    /// Lets the next warpgroup in.
    pub fn arrive(&self) {
        self.next.arrive(lane().equals(0));
    }

    /// Deals a block's tiles out to the warpgroups in turn, for ping-pong. Call it for each tile: it runs `own` if the
    /// tile is this warpgroup's, and otherwise `skip`.
    pub fn take_or_skip(&self, own: impl FnOnce() -> Result, skip: impl FnOnce()) -> Result {
        let left = self.tiles_to_skip.get();
        self.tiles_to_skip.set((left + (self.warpgroups - 1)) % self.warpgroups);
        if_else(left.equals(0), own, skip)
    }
}
