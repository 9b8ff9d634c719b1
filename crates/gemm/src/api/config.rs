//! The choices that make one GEMM kernel differ from another.

use std::{fmt, str::FromStr};

use cute_rs::value::SwizzleWidth;

use crate::{Error, Result};

/// Bands of this many rows make the tiles in flight about as high as wide.
const USUAL_BAND: u16 = 16;

/// How a kernel brings tiles in and multiplies them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mainloop {
    /// `mma`: every warp copies with `cp.async` and multiplies with `mma.sync`, or for `f32` with plain
    /// multiply-adds. It runs on sm_80 and everything newer.
    MmaSync,
    /// `wgmma`: one thread loads with TMA, and warpgroups multiply with `wgmma`. It runs on sm_90a.
    Wgmma,
    /// `tma`: one thread loads with TMA, and warps multiply with `mma.sync`. It is made for sm_120a, and runs on
    /// sm_90a and everything newer.
    TmaMma,
    /// `tcgen05`: one thread loads with TMA, another multiplies into tensor memory, and a warpgroup takes the
    /// accumulators from there. It runs on sm_100a and sm_103a.
    Tcgen05,
    /// `direct`: each thread loads its operands from global memory straight into registers, whatever their strides, and warps
    /// split K. It multiplies as `mma` does, and is for small and thin problems. It runs on every target.
    Direct,
    /// `gemv`: as `direct`, with plain multiply-adds for every type. Lanes split K too, and the tile may be one element.
    Gemv,
}

impl Mainloop {
    const NAMES: [(Self, &str); 6] = [
        (Self::MmaSync, "mma"),
        (Self::Wgmma, "wgmma"),
        (Self::TmaMma, "tma"),
        (Self::Tcgen05, "tcgen05"),
        (Self::Direct, "direct"),
        (Self::Gemv, "gemv"),
    ];

    pub(crate) fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    pub(crate) fn loads_by_tma(self) -> bool {
        matches!(self, Self::Wgmma | Self::TmaMma | Self::Tcgen05)
    }

    /// Whether its operands pass through stages of shared memory.
    pub(crate) fn has_stages(self) -> bool {
        !matches!(self, Self::Direct | Self::Gemv)
    }

    /// Whether its operands pass through registers.
    pub(crate) fn has_fragments(self) -> bool {
        !matches!(self, Self::Wgmma | Self::Tcgen05)
    }
}

/// A kernel's mainloop, tile and schedule. It prints as one line, and parses from it:
///
/// ```
/// use cute_gemm::KernelConfig;
///
/// let config: KernelConfig = "wgmma warps=8x1 tile=128x256x64 stages=4 cluster=2x1 band=16".parse()?;
/// assert_eq!(config.to_string(), "wgmma tile=128x256x64 stages=4 warps=8x1 cluster=2x1");
/// # Ok::<(), cute_gemm::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct KernelConfig {
    /// The family of instructions.
    pub mainloop: Mainloop,
    /// The M, N and K of the tile that a block works on.
    pub tile: [u16; 3],
    /// How many tiles of A and B shared memory holds. It is 1 for `direct` and `gemv`, which have no stages.
    pub stages: u16,
    /// The multiplying warps, along M and N. For `wgmma` they are one to three warpgroups along M. For `tcgen05`
    /// they are the warpgroup that runs the epilogue.
    pub warps: [u16; 2],
    /// The third number of `warps=`: so many copies of those warps split K. In `direct` and `gemv` they take the K tiles in
    /// turn, and in `mma` each takes a slice of every K tile.
    pub warps_along_k: u16,
    /// The blocks of a cluster, along M, N and K. Along M and N they use TMA multicast. Along K each accumulates
    /// a slice, and they add the slices through distributed shared memory. For `tcgen05`, two along M
    /// are a pair that shares each MMA.
    pub cluster: [u16; 3],
    /// The widest swizzle to use in shared memory. A tile with shorter rows gets a narrower one.
    pub swizzle: SwizzleWidth,
    /// Rasterisation (tile swizzle): tiles are visited down this many rows of them and then across, so that a wave
    /// shares its operands in L2.
    pub band: u16,
    /// Split-K: the slices that K is cut into. With several, each is accumulated by its own blocks into the workspace, and a
    /// second kernel adds them in order. An `i8` product gets at least as many as keep each slice within an `i32`.
    pub splits: u16,
    /// `streamk`: so many clusters, or blocks, each take an equal share of all tiles' K, which avoids wave quantisation.
    pub stream_k: Option<u16>,
    /// The tiles of K that a block with TMA asks into L2 while the kernel before it is still running.
    pub prefetch: u16,
    /// Compiles the kernel for tiles with an N of up to this, and passes the tile's own N as an argument.
    pub room: Option<u16>,
    /// `pingpong`: two warpgroups take whole tiles in turn, so that one's epilogue hides behind the other's MMAs.
    pub ping_pong: bool,
    /// `swap`: the kernel computes the transpose of the product, so its tile's M runs along N. That lets a few
    /// rows be the narrow side of an instruction.
    pub swapped: bool,
    /// `defer`: most of a tile's results wait in registers, and are stored between the next tile's MMAs.
    pub defers: bool,
    /// `narrow`: the `mma` mainloop loads a word or an element at a time whatever it cannot load in vectors, so nothing is repacked.
    pub narrow: bool,
    /// `rs`: `wgmma` takes its A from registers, and only B from shared memory. A tf32 operand that is contiguous along M or N then
    /// needs no repack.
    pub a_in_registers: bool,
    /// `evict=a` or `evict=b`: L2 evicts what TMA has loaded of the kernel's A or B first, and so keeps the other operand.
    pub evicts_first: [bool; 2],
    /// `trim`: where a tile of a K-major operand passes the end of M or N, TMA loads only the rows that exist. That takes a
    /// second tensor map, and changes no bit of the result.
    pub trims: bool,
}

impl KernelConfig {
    /// A configuration without clusters, and with the usual swizzle, band and splits.
    pub const fn new(mainloop: Mainloop, tile: [u16; 3], stages: u16, warps: [u16; 2]) -> Self {
        Self {
            mainloop,
            tile,
            stages,
            warps,
            warps_along_k: 1,
            cluster: [1, 1, 1],
            swizzle: SwizzleWidth::B128,
            band: USUAL_BAND,
            splits: 1,
            stream_k: None,
            prefetch: 0,
            room: None,
            ping_pong: false,
            swapped: false,
            defers: false,
            narrow: false,
            a_in_registers: false,
            evicts_first: [false; 2],
            trims: false,
        }
    }

    /// The same work, without the settings that only say in which order and how early it is done.
    pub(crate) fn without_pacing(self) -> Self {
        Self { band: 1, prefetch: 0, ..self }
    }

    pub(crate) fn cluster_blocks(&self) -> usize {
        self.cluster.into_iter().map(usize::from).product()
    }

    /// All the slices that K is cut into, through the workspace and within a cluster.
    pub(crate) fn slices(&self) -> usize {
        usize::from(self.splits) * usize::from(self.cluster[2])
    }

    /// The K tiles that a block multiplies at once.
    pub(crate) fn k_tiles_at_once(&self) -> u16 {
        if self.mainloop.has_stages() { 1 } else { self.warps_along_k }
    }

    pub(crate) fn refuse(&self, reason: impl fmt::Display) -> Error {
        Error::Config { config: self.to_string(), reason: reason.to_string() }
    }
}

impl fmt::Display for KernelConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tile: [m, n, k], stages, warps: [down, across], .. } = self;
        write!(f, "{} tile={m}x{n}x{k}", self.mainloop.name())?;
        if self.mainloop.has_stages() || *stages != 1 {
            write!(f, " stages={stages}")?;
        }
        write!(f, " warps={down}x{across}")?;
        if self.warps_along_k != 1 {
            write!(f, "x{}", self.warps_along_k)?;
        }
        match self.cluster {
            [1, 1, 1] => {}
            [m, n, 1] => write!(f, " cluster={m}x{n}")?,
            [m, n, k] => write!(f, " cluster={m}x{n}x{k}")?,
        }
        // Each with the value that goes without saying.
        let numbers = [
            ("swizzle", self.swizzle.bytes(), SwizzleWidth::B128.bytes()),
            ("room", self.room.map_or(0, i64::from), 0),
            ("band", self.band.into(), USUAL_BAND.into()),
            ("splits", self.splits.into(), 1),
            ("streamk", self.stream_k.map_or(0, i64::from), 0),
            ("prefetch", self.prefetch.into(), 0),
        ];
        for (key, value, _) in numbers.into_iter().filter(|(_, value, usual)| value != usual) {
            write!(f, " {key}={value}")?;
        }
        let flags = [
            ("pingpong", self.ping_pong),
            ("swap", self.swapped),
            ("defer", self.defers),
            ("narrow", self.narrow),
            ("rs", self.a_in_registers),
            ("evict=a", self.evicts_first[0]),
            ("evict=b", self.evicts_first[1]),
            ("trim", self.trims),
        ];
        flags.into_iter().filter(|&(_, is_set)| is_set).try_for_each(|(flag, _)| write!(f, " {flag}"))
    }
}

impl FromStr for KernelConfig {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse(text).map_err(|reason| Error::Config { config: text.to_owned(), reason })
    }
}

fn parse(text: &str) -> Result<KernelConfig, String> {
    let mut words = text.split_whitespace();
    let first = words.next();
    let found = Mainloop::NAMES.into_iter().find(|&(_, name)| Some(name) == first);
    let (mainloop, _) =
        found.ok_or("it must start with `mma`, `wgmma`, `tma`, `tcgen05`, `direct` or `gemv`")?;
    let mut config = KernelConfig::new(mainloop, [0; 3], u16::from(!mainloop.has_stages()), [0; 2]);
    for word in words {
        let (key, value) = word.split_once('=').unwrap_or((word, ""));
        match key {
            "tile" => config.tile = numbers(key, value)?,
            "stages" => [config.stages] = numbers(key, value)?,
            "warps" if value.matches('x').count() == 2 => {
                [config.warps[0], config.warps[1], config.warps_along_k] = numbers(key, value)?;
            }
            "warps" => config.warps = numbers(key, value)?,
            "cluster" if value.matches('x').count() == 2 => config.cluster = numbers(key, value)?,
            "cluster" => [config.cluster[0], config.cluster[1]] = numbers(key, value)?,
            "prefetch" => [config.prefetch] = numbers(key, value)?,
            "pingpong" if word == key => config.ping_pong = true,
            "swap" if word == key => config.swapped = true,
            "defer" if word == key => config.defers = true,
            "narrow" if word == key => config.narrow = true,
            "evict" if value == "a" || value == "b" => config.evicts_first[usize::from(value == "b")] = true,
            "rs" if word == key => config.a_in_registers = true,
            "trim" if word == key => config.trims = true,
            "streamk" => config.stream_k = numbers(key, value).map(|[clusters]| Some(clusters))?,
            "room" => config.room = numbers(key, value).map(|[room]| Some(room))?,
            "band" => [config.band] = numbers(key, value)?,
            "splits" => [config.splits] = numbers(key, value)?,
            "swizzle" => {
                let width = SwizzleWidth::ALL.into_iter().find(|width| width.bytes().to_string() == value);
                config.swizzle = width.ok_or("`swizzle` must be 16, 32, 64 or 128")?;
            }
            _ => {
                return Err(format!(
                    "`{word}` is none of tile=, stages=, warps=, cluster=, swizzle=, band=, splits=, streamk=, prefetch=, \
                     room=, evict=a, evict=b, pingpong, swap, defer, narrow, rs and trim"
                ));
            }
        }
    }
    let required = [("tile", config.tile[0]), ("stages", config.stages), ("warps", config.warps[0])];
    match required.into_iter().find(|&(_, value)| value == 0) {
        Some((key, _)) => Err(format!("`{key}` is missing")),
        None => Ok(config),
    }
}

fn numbers<const N: usize>(key: &str, text: &str) -> Result<[u16; N], String> {
    let numbers: Option<Vec<u16>> =
        text.split('x').map(|number| number.parse().ok().filter(|&number| number > 0)).collect();
    let wanted =
        if N == 1 { "a positive number".to_owned() } else { format!("{N} positive numbers joined by `x`") };
    numbers
        .and_then(|numbers| numbers.try_into().ok())
        .ok_or_else(|| format!("`{key}` must be {wanted}, not `{text}`"))
}
