//! The choices that make one GEMM kernel differ from another.

use std::{fmt, str::FromStr};

use cute_rs::value::SwizzleWidth;

use crate::{Error, Result};

/// How a kernel brings tiles in and multiplies them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mainloop {
    /// `mma`: every warp copies with `cp.async` and multiplies with `mma.sync`, or for `f32` with plain
    /// multiply-adds. It runs on sm_80 and everything newer.
    MmaSync,
    /// `wgmma`: one thread loads with TMA, and warpgroups multiply with `wgmma`. It runs on sm_90a.
    Wgmma,
}

/// A kernel's mainloop, tile and schedule. It prints as one line, and parses from it:
///
/// ```
/// use cute_gemm::KernelConfig;
///
/// let config: KernelConfig = "wgmma tile=128x256x64 stages=4 warps=8x1 cluster=2x1".parse()?;
/// assert_eq!(config.to_string(), "wgmma tile=128x256x64 stages=4 warps=8x1 cluster=2x1 swizzle=128 band=8");
/// # Ok::<(), cute_gemm::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct KernelConfig {
    /// The family of instructions.
    pub mainloop: Mainloop,
    /// The M, N and K of the tile that a block works on.
    pub tile: [u16; 3],
    /// How many tiles of A and B shared memory holds.
    pub stages: u16,
    /// The multiplying warps, along M and N. For `wgmma` they are `[4, 1]` or `[8, 1]`.
    pub warps: [u16; 2],
    /// The blocks, along M and N, that share their loads by multicast.
    pub cluster: [u16; 2],
    /// The widest swizzle to use in shared memory. A tile with shorter rows gets a narrower one.
    pub swizzle: SwizzleWidth,
    /// Tiles are visited in bands of this many rows of them, so that neighbours in time share data in L2.
    pub band: u16,
    /// The slices that K is cut into. With several, each is summed by its own blocks into the workspace, and a
    /// second kernel adds them in order.
    pub splits: u16,
}

impl KernelConfig {
    /// A configuration without clusters, and with the usual swizzle, band and splits.
    pub const fn new(mainloop: Mainloop, tile: [u16; 3], stages: u16, warps: [u16; 2]) -> Self {
        Self {
            mainloop,
            tile,
            stages,
            warps,
            cluster: [1, 1],
            swizzle: SwizzleWidth::B128,
            band: 8,
            splits: 1,
        }
    }

    pub(crate) fn refuse(&self, reason: impl fmt::Display) -> Error {
        Error::Config { config: self.to_string(), reason: reason.to_string() }
    }
}

impl fmt::Display for KernelConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { mainloop, tile: [m, n, k], stages, warps, cluster, swizzle, band, splits } = self;
        let name = if *mainloop == Mainloop::Wgmma { "wgmma" } else { "mma" };
        write!(f, "{name} tile={m}x{n}x{k} stages={stages} warps={}x{}", warps[0], warps[1])?;
        write!(f, " cluster={}x{} swizzle={} band={band}", cluster[0], cluster[1], swizzle.bytes())?;
        if *splits > 1 { write!(f, " splits={splits}") } else { Ok(()) }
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
    let mainloop = match words.next() {
        Some("mma") => Mainloop::MmaSync,
        Some("wgmma") => Mainloop::Wgmma,
        _ => return Err("it must start with `mma` or `wgmma`".to_owned()),
    };
    let mut config = KernelConfig::new(mainloop, [0; 3], 0, [0; 2]);
    for word in words {
        let (key, value) = word.split_once('=').unwrap_or((word, ""));
        match key {
            "tile" => config.tile = numbers(key, value)?,
            "stages" => [config.stages] = numbers(key, value)?,
            "warps" => config.warps = numbers(key, value)?,
            "cluster" => config.cluster = numbers(key, value)?,
            "band" => [config.band] = numbers(key, value)?,
            "splits" => [config.splits] = numbers(key, value)?,
            "swizzle" => {
                let width = SwizzleWidth::ALL.into_iter().find(|width| width.bytes().to_string() == value);
                config.swizzle = width.ok_or("`swizzle` must be 16, 32, 64 or 128")?;
            }
            _ => {
                return Err(format!(
                    "`{key}` is none of tile, stages, warps, cluster, swizzle, band and splits"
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
