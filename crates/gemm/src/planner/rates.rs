//! The constants of the cost model, and their text.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use crate::Arch;

macro_rules! rates {
    ($($(#[$meaning:meta])* $name:ident,)*) => {
        /// How fast one kind of GPU does each thing that the planner's cost model counts. [`Fit`](crate::tuner::Fit) finds them.
        ///
        /// They print as lines of `name = value`, and parse from those. `#` starts a comment, and a rate that is not named is
        /// Hopper's.
        // Times are nanoseconds, on one SM. A row is 128 bytes along K, of a tile of A or B.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct Rates {
            $($(#[$meaning])* pub(super) $name: f32,)*
        }

        impl Rates {
            const NAMES: &[&str] = &[$(stringify!($name)),*];
            const ONES: Self = Self { $($name: 1.0),* };

            /// In the order of their names.
            pub(crate) fn each_mut(&mut self) -> Vec<&mut f32> {
                vec![$(&mut self.$name),*]
            }
        }
    };
}

rates! {
    /// An empty kernel, with the one between products that the trials include.
    launch,
    /// What giving every SM a block adds.
    first_wave,
    /// What a kernel with TMA adds for each warp that multiplies: barriers, roles and registers.
    tma_prologue,
    /// What one with `cp.async` adds: its threads' addresses and predicates.
    cp_async_prologue,
    /// An SM's time to start one more block.
    block,
    /// The chance that the persistent blocks with a tile in the last round share an SM, although other SMs have none.
    crowding,
    /// Fetching one instruction for the first time.
    instruction,
    /// One more dependent launch: a repack, or the addition of split-K's slices.
    further_launch,
    /// What a kernel with room for several widths adds.
    room,
    /// From asking DRAM for a tile to having it.
    latency,
    /// Reading a byte from DRAM, in multiples of its time at the peak bandwidth.
    read,
    /// Writing one.
    write,
    /// How much longer reading takes if a block asks for only 128 contiguous bytes at a time.
    short_run,
    /// How much longer it takes if many blocks want the larger operand.
    rereading,
    /// How much longer it takes `direct`, whose warps each load a few sectors of many rows.
    direct_read,
    /// How much longer it takes `cp.async` with 32 KiB in flight on each SM. With more, the loss is less.
    cp_async_read,
    /// Repacking a byte, in multiples of its time at the peak bandwidth.
    repack,
    /// Passing a byte of split-K's slices through the workspace, likewise.
    slice,
    /// The share of the shorter of computing and reading that does not hide behind the longer, in a short kernel.
    exposed,
    /// `wgmma` or `tcgen05`: one element of a tile, for one row of K.
    async_mma,
    /// The same for `mma.sync`.
    mma_sync,
    /// For `mma.sync` on FP8, which some GPUs convert to `f16` first.
    mma_sync_fp8,
    /// For `mma.sync` on `f64`.
    mma_sync_f64,
    /// For plain multiply-adds on `f32`.
    fma,
    /// One warp's load of a vector from shared memory for them.
    fma_load,
    /// The barrier that ends a K tile of `mma`, for each warp.
    barrier,
    /// Promoting one element's FP8 accumulator.
    promotion,
    /// What that adds if each column has its own scale.
    column_scale,
    /// What a K tile adds if a lone warpgroup must wait for its MMAs to promote them.
    promotion_wait,
    /// What block scales add to a K tile of `wgmma`.
    block_scales,
    /// Dequantising one weight, for each instruction that it takes.
    dequantize,
    /// What each warp of such a kernel issues besides, in a K tile.
    dequantize_step,
    /// How much longer all that takes a warp that has its scheduler to itself.
    dequantize_alone,
    /// The share of the shorter of dequantising and multiplying that does not hide behind the longer.
    exposed_dequantize,
    /// What a K tile loses to the other blocks of a multicast.
    lockstep,
    /// Reading a row from shared memory.
    shared_row,
    /// The share of that which `mma.sync` and multiply-adds do not hide.
    exposed_shared,
    /// How much longer those take if a scheduler has one warp, and so none to issue while that is stalled.
    stalled,
    /// One line of a TMA box.
    request,
    /// What that adds if K ends in it, and every SM is at work.
    short_request,
    /// What a row adds if it starts within a cache line.
    straddling_row,
    /// What one adds that TMA fills with zeros.
    absent_row,
    /// What it adds to the time of reading DRAM.
    absent_stall,
    /// The least that a K tile takes for each such row.
    edge_row,
    /// What a line adds to the time of reading DRAM if M or N ends in it, or before.
    partial_stall,
    /// Reading a row from L2, if every SM does so at once.
    l2_row,
    /// What that adds if the row starts within a cache line.
    straddling_l2_row,
    /// How much longer that takes in a cluster along K, whose neighbouring SMs never ask for the same row.
    unshared_row,
    /// The share of that which slows a long kernel even if it is hidden, since the GPU runs at its power limit.
    throttled_l2,
    /// The least that a K tile takes with TMA.
    tma_step,
    /// Issuing the `cp.async`s of a row.
    copied_row,
    /// Issuing one warp's load, with its address, predicate and conversion.
    load,
    /// One cache line that a warp's load touches.
    line,
    /// Starting an epilogue.
    epilogue,
    /// One 16-bit result on its way through shared memory and TMA.
    staged_element,
    /// What that adds if TMA stores 64 bytes at a time instead of 128.
    narrow_store,
    /// One that a thread stores itself.
    stored_element,
    /// What that adds to `mma.sync` if D's rows are not aligned.
    unaligned_element,
    /// The share of an epilogue that another warpgroup's MMAs do not hide.
    exposed_epilogue,
    /// The share that deferring its stores does not.
    exposed_deferred,
    /// One instruction of a fused epilogue, for one element. A tensor besides D counts as ten.
    fused_instruction,
    /// Adding slices of K within a cluster.
    cluster_sum,
    /// What each element of the tile adds to that.
    cluster_sum_element,
    /// Adding one element of one slice within a block.
    block_sum_element,
    /// Stream-K's exchange of one element through L2, for each contributor.
    fixup_element,
}

/// No rate is a NaN.
impl Eq for Rates {}

/// Each target's own rates. Those of Hopper come first, and are complete.
const FILES: [(Arch, &str); 7] = [
    (Arch::Sm90a, include_str!("../../rates/sm_90a.txt")),
    (Arch::Sm80, include_str!("../../rates/sm_80.txt")),
    (Arch::Sm86, include_str!("../../rates/sm_86.txt")),
    (Arch::Sm89, include_str!("../../rates/sm_89.txt")),
    (Arch::Sm100a, include_str!("../../rates/sm_100a.txt")),
    (Arch::Sm103a, include_str!("../../rates/sm_103a.txt")),
    (Arch::Sm120a, include_str!("../../rates/sm_120a.txt")),
];

/// Why a text is not a list of [`Rates`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {problem}")]
#[non_exhaustive]
pub struct RatesError {
    /// The line, counted from 1.
    pub line: usize,
    /// What is wrong with it.
    pub problem: String,
}

impl Rates {
    /// The rates that the planner uses for GPUs of this architecture.
    pub fn of(arch: Arch) -> Self {
        static ALL: LazyLock<[Rates; FILES.len()]> = LazyLock::new(|| {
            let read = |base: Rates, text| base.updated(text).expect("a test parses each file");
            let hopper = read(Rates::ONES, FILES[0].1);
            FILES.map(|(_, text)| read(hopper, text))
        });
        ALL[FILES.iter().position(|file| file.0 == arch).unwrap_or(0)]
    }

    fn updated(mut self, text: &str) -> Result<Self, RatesError> {
        let mut named = Vec::new();
        // A lone CR ends a line too, and CRLF counts once.
        for (line, text) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
            let text = text.split('#').next().unwrap_or_default().trim();
            if text.is_empty() {
                continue;
            }
            let refuse = |problem| RatesError { line, problem };
            let (name, value) =
                text.split_once('=').ok_or_else(|| refuse(format!("`{text}` is not `name = value`")))?;
            let (name, value) = (name.trim(), value.trim());
            let index = Self::NAMES.iter().position(|known| known.eq_ignore_ascii_case(name));
            let index = index.ok_or_else(|| refuse(format!("there is no rate `{name}`")))?;
            if named.contains(&index) {
                return Err(refuse(format!("`{name}` is given twice")));
            }
            let number = value.parse().ok().filter(|number: &f32| number.is_normal() && *number > 0.0);
            *self.each_mut()[index] = number.ok_or_else(|| {
                refuse(format!("`{name}` is `{value}`, but must be a positive number such as 0.25"))
            })?;
            named.push(index);
        }
        if named.is_empty() {
            Err(RatesError { line: 1, problem: "there is no rate in the text".to_owned() })
        } else {
            Ok(self)
        }
    }
}

impl FromStr for Rates {
    type Err = RatesError;

    fn from_str(text: &str) -> Result<Self, RatesError> {
        Self::of(Arch::Sm90a).updated(text)
    }
}

impl fmt::Display for Rates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rates = *self;
        Self::NAMES.iter().zip(rates.each_mut()).try_for_each(|(name, value)| writeln!(f, "{name} = {value}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hoppers_file_names_every_rate_and_each_target_has_a_file() {
        let named = |name: &&str| FILES[0].1.lines().any(|line| line.starts_with(&format!("{name} = ")));
        assert!(Rates::NAMES.iter().all(named));
        for &arch in Arch::ALL {
            assert!(FILES.iter().any(|file| file.0 == arch), "{arch}");
            assert_eq!(Rates::of(arch).to_string().parse(), Ok(Rates::of(arch)));
        }
    }

    #[test]
    fn a_bad_line_is_named() {
        let texts = [
            ("launch = 1\nlunch = 2", "line 2: there is no rate `lunch`"),
            ("launch = 1\r\nlaunch = 2", "line 2: `launch` is given twice"),
            ("read = 1,05", "line 1: `read` is `1,05`, but must be a positive number such as 0.25"),
            ("read = NaN", "line 1: `read` is `NaN`, but must be a positive number such as 0.25"),
            ("read 1", "line 1: `read 1` is not `name = value`"),
            ("# nothing", "line 1: there is no rate in the text"),
        ];
        for (text, message) in texts {
            assert_eq!(text.parse::<Rates>().unwrap_err().to_string(), message);
        }
    }
}
