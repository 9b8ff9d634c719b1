//! Derives the descriptor through which `wgmma` or `tcgen05` reads a tile of shared memory.

use cute_rs::value::{Layout, Leaf, Major, Swizzle, SwizzleWidth};

use crate::error::{ensure, invalid};
use crate::ir::{Arg, Class, Reg, args};
use crate::trace::compute;
use crate::{DType, Int, Result, Shared, Space, Tensor};

/// Addresses and strides are stored in units of this many bytes.
const UNIT: i64 = 16;
/// The address field keeps the offset within a block's shared memory.
const ADDRESS_WINDOW: i64 = 1 << 18;
/// The tensor cores read in groups of this many rows.
const GROUP: i64 = 8;

/// The two differ in a version bit, and in what they can transpose.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reader {
    Wgmma,
    Tcgen05,
}

pub(super) struct Descriptor {
    pub(super) bits: Reg,
    pub(super) major: Major,
}

/// The swizzle of a tile that TMA or the tensor cores are to address.
pub(crate) fn hardware_swizzle(swizzle: Swizzle) -> Result<SwizzleWidth> {
    let width = SwizzleWidth::ALL.into_iter().find(|width| width.on_bytes() == swizzle);
    let width = width.or(swizzle.run_length().is_none().then_some(SwizzleWidth::None));
    width.ok_or_else(|| {
        invalid!("the hardware knows Sw<1,4,3>, Sw<2,4,3> and Sw<3,4,3> on bytes, not {swizzle}")
    })
}

impl Descriptor {
    /// Describes the `(MN, K)` tile that one instruction reads.
    pub(super) fn of(tile: &Tensor<Shared>, layout: &Layout, reader: Reader) -> Result<Self> {
        let (shared, name) = (*tile.engine(), if reader == Reader::Wgmma { "wgmma" } else { "tcgen05" });
        shared.require_local(name)?;
        let (width, element) = (hardware_swizzle(shared.swizzle())?, shared.dtype().bytes() as i64);
        let major = if layout.eval((0, 1))? == 1 { Major::K } else { Major::MN };
        if major == Major::MN && reader == Reader::Wgmma {
            ensure!(element == 2, "wgmma reads only 16-bit operands MN-major, not {}", shared.dtype());
        } else if major == Major::MN {
            let transposes = element <= 2 && shared.dtype() != DType::E2M1x2;
            ensure!(
                transposes,
                "tcgen05 takes only 8-bit and 16-bit operands MN-major, not {}",
                shared.dtype()
            );
        }

        // A tile is made of blocks of eight contiguous rows, and has one stride from block to block in each mode.
        let row = width.bytes() / element;
        let [along, across] = [layout.mode(major.mode())?, layout.mode(1 - major.mode())?];
        let along = block_stride(&along, row, 1).ok_or_else(|| not_canonical(name, layout, width))? * element;
        let across =
            block_stride(&across, GROUP, row).ok_or_else(|| not_canonical(name, layout, width))? * element;
        let (leading, stride) = match (major, width) {
            (Major::MN, SwizzleWidth::None) => (across, along),
            _ => (along.max(UNIT), across),
        };

        let address = shared.unswizzled_address(tile.origin().linear());
        let period = shared.swizzle().period().max(UNIT);
        let in_first_row =
            (address % period).as_const().is_some_and(|offset| offset % UNIT == 0 && offset < width.bytes());
        let aligned = in_first_row && along % period == 0 && across % period == 0;
        ensure!(
            aligned,
            "{name} needs each block of {layout} to start its swizzle's pattern of {period} bytes"
        );

        let low = address.variable_part() % ADDRESS_WINDOW / UNIT
            + (address - address.variable_part()) / UNIT
            + ((leading / UNIT) << 16);
        let swizzle_code = match width {
            SwizzleWidth::None => 0,
            SwizzleWidth::B128 => 1,
            SwizzleWidth::B64 => 2,
            SwizzleWidth::B32 => 3,
        };
        let high =
            Int::from(stride / UNIT + (i64::from(reader == Reader::Tcgen05) << 14) + (swizzle_code << 30));
        let bits =
            compute(Class::B64, "mov.b64", args![Arg::vector([low, high].map(|half| half.reg(Class::B32)))]);
        Ok(Self { bits, major })
    }
}

/// If `mode` is blocks of `extent:stride` at a constant distance, that distance; 0 if there is one block.
fn block_stride(mode: &Layout, extent: i64, stride: i64) -> Option<i64> {
    let size = mode.size();
    let distance = if size > extent { mode.eval(extent).ok()? } else { 0 };
    let blocks = Layout::new([extent, (size + extent - 1) / extent], [stride, distance]).ok()?;
    (distance >= 0 && blocks.composition(size).ok()?.coalesce() == mode.coalesce()).then_some(distance)
}

fn not_canonical(name: &str, layout: &Layout, width: SwizzleWidth) -> crate::Error {
    invalid!(
        "{name} cannot read {layout}: it is not made of blocks of 8 rows of {} bytes; tile a `SharedLayout::atom`",
        width.bytes()
    )
}
