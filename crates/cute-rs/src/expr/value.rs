//! What an expression can stand for.

use std::fmt;

use super::nested::Axes;
use crate::DType;
use crate::advice::{Access, BankConflicts};
use crate::picture::Picture;
use crate::value::{
    Coord, CopyAtom, Error, Layout, MmaAtom, Operand, Result, SharedLayout, Stride, Swizzle, SwizzledLayout,
    Tensor, TiledCopy, TiledMma, Tiler, Tuple,
};

/// The value of an expression. It prints on one line.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// An integer, or a tuple of them.
    Tuple(Tuple),
    /// A tuple with `_` among its leaves.
    Coord(Coord),
    /// A tuple with basis vectors among its leaves.
    Strides(Tuple<Stride>),
    /// The answer to a question.
    Bool(bool),
    /// `shape:stride`.
    Layout(Layout),
    /// `layout + origin`: what slicing leaves.
    #[non_exhaustive]
    Slice {
        /// The layout and the origin.
        tensor: Tensor<()>,
        /// How many axes the origin has; 0 if it is an offset.
        axes: usize,
    },
    /// As `Slice`, where the coordinates nest.
    #[non_exhaustive]
    NestedSlice {
        /// The layout, with strides such as `1@1@0`.
        layout: Layout,
        /// The coordinate at which it starts.
        origin: Tuple,
    },
    /// A by-mode tiler.
    Tiler(Tiler),
    /// A swizzle by itself.
    Swizzle(Swizzle),
    /// A layout under a swizzle of elements.
    Swizzled(SwizzledLayout),
    /// A layout of typed elements under a swizzle of bytes.
    Shared(SharedLayout),
    /// A layout from `(thread, value)` to a position in a tile.
    #[non_exhaustive]
    ThreadValue {
        /// The layout.
        layout_tv: Layout,
        /// The extents of the tile.
        tile: Vec<i64>,
    },
    /// `LayoutLeft` or `LayoutRight`, which stand for the strides of a compact layout.
    #[non_exhaustive]
    Compact {
        /// Whether the rightmost mode is the contiguous one.
        is_row_major: bool,
    },
    /// An element type.
    DType(DType),
    /// `A`, `B` or `C`.
    Operand(Operand),
    /// One copy instruction.
    CopyAtom(CopyAtom),
    /// One MMA instruction.
    MmaAtom(MmaAtom),
    /// A copy atom repeated over a tile.
    TiledCopy(Box<TiledCopy>),
    /// An MMA atom repeated over a tile.
    TiledMma(Box<TiledMma>),
    /// A pattern of accesses to shared memory.
    Access(Access),
    /// What such a pattern costs.
    BankConflicts(BankConflicts),
}

impl Value {
    /// The picture of a layout of any kind, an atom, a tiled copy or MMA, or an access pattern. A shape is
    /// drawn as its column-major layout. The title is the value as it prints.
    pub fn picture(&self) -> Result<Picture> {
        let picture = match self {
            Self::Tuple(shape) => Picture::layout(&Layout::col_major(shape.clone())?),
            _ if let Some(located) = self.located() => located
                .and_then(|(tensor, axes)| Picture::located(self, &tensor, |place| axes.coordinate(place))),
            Self::Swizzled(swizzled) => Picture::swizzled(swizzled),
            Self::Shared(tile) => Picture::shared(tile),
            Self::ThreadValue { layout_tv, tile } => Picture::thread_value(layout_tv, tile),
            Self::CopyAtom(atom) => Picture::copy_atom(atom),
            Self::MmaAtom(atom) => Picture::tiled_mma(&TiledMma::new(atom.clone(), Layout::col_major(1)?)?),
            Self::TiledCopy(copy) => Picture::tiled_copy(copy),
            Self::TiledMma(mma) => Picture::tiled_mma(mma),
            Self::Access(access) => Ok(Picture::banks(access)),
            _ => Err(Error::Rank(format!("{self} is not a layout, so there is nothing to draw"))),
        };
        Ok(picture?.titled(self))
    }

    /// A layout or a slice as a tensor of flat axes, and what those stand for.
    pub(super) fn located(&self) -> Option<Result<(Tensor<()>, Axes)>> {
        Some(match self {
            Self::Layout(layout) if layout.stride().leaves().into_iter().any(Stride::is_nested) => {
                Axes::flatten(layout, &Tuple::Leaf(0))
            }
            Self::Layout(layout) => Ok((Tensor::new((), layout), Axes::flat(layout.axes()))),
            Self::Slice { tensor, axes } => Ok((tensor.clone(), Axes::flat(*axes))),
            Self::NestedSlice { layout, origin } => Axes::flatten(layout, origin),
            _ => return None,
        })
    }

    /// `layout`, counted from an offset or a coordinate.
    pub(super) fn starting_at(layout: &Layout, origin: &Tuple) -> Result<Self> {
        let (tensor, axes) = Axes::flatten(layout, origin)?;
        axes.slice(tensor)
    }

    /// The layout that takes this value's coordinates, whatever is applied to its offsets afterwards.
    pub(super) fn inner_layout(&self) -> Option<&Layout> {
        match self {
            Self::Layout(layout)
            | Self::NestedSlice { layout, .. }
            | Self::Swizzled(SwizzledLayout { layout, .. })
            | Self::Shared(SharedLayout { layout, .. })
            | Self::ThreadValue { layout_tv: layout, .. } => Some(layout),
            Self::Slice { tensor, .. } => Some(tensor.layout()),
            _ => None,
        }
    }

    /// This value's swizzle or origin, if it has one, around another layout.
    pub(super) fn with_inner_layout(self, layout: Layout) -> Self {
        match self {
            Self::Swizzled(swizzled) => Self::Swizzled(SwizzledLayout { layout, ..swizzled }),
            Self::Shared(tile) => Self::Shared(SharedLayout { layout, ..tile }),
            Self::Slice { tensor, axes } => {
                Self::Slice { axes: axes.max(layout.axes()), tensor: tensor.with_layout(layout) }
            }
            Self::NestedSlice { origin, .. } => Self::NestedSlice { layout, origin },
            _ => Self::Layout(layout),
        }
    }
}

impl From<i64> for Value {
    fn from(integer: i64) -> Self {
        Self::Tuple(Tuple::Leaf(integer))
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tuple(tuple) => tuple.fmt(f),
            Self::Coord(coord) => coord.fmt(f),
            Self::Strides(strides) => strides.fmt(f),
            Self::Bool(answer) => answer.fmt(f),
            Self::Layout(layout) | Self::ThreadValue { layout_tv: layout, .. } => layout.fmt(f),
            Self::Slice { tensor, axes } => match tensor.origin().to_tuple(*axes) {
                Ok(origin) => write!(f, "{} + {origin}", tensor.layout()),
                Err(_) => write!(f, "{} + {:?}", tensor.layout(), tensor.origin()),
            },
            Self::NestedSlice { layout, origin } => write!(f, "{layout} + {origin}"),
            Self::Tiler(tiler) => tiler.fmt(f),
            Self::Swizzle(swizzle) => swizzle.fmt(f),
            Self::Swizzled(swizzled) => swizzled.fmt(f),
            Self::Shared(tile) => tile.fmt(f),
            Self::Compact { is_row_major } => {
                f.write_str(if *is_row_major { "LayoutRight" } else { "LayoutLeft" })
            }
            Self::DType(dtype) => dtype.fmt(f),
            Self::Operand(operand) => write!(f, "{operand:?}"),
            Self::CopyAtom(atom) => {
                write!(f, "copy atom: source {}, destination {}", atom.src_layout(), atom.dst_layout())
            }
            Self::MmaAtom(atom) => {
                let [a, b, c] = [Operand::A, Operand::B, Operand::C].map(|operand| atom.layout(operand));
                write!(f, "MMA atom {}: A {a}, B {b}, C {c}", Tuple::from(atom.shape()))
            }
            Self::TiledCopy(copy) => {
                let tile = Tuple::flat(copy.tile_shape());
                write!(
                    f,
                    "tiled copy {tile}: source {}, destination {}",
                    copy.src_layout_tv(),
                    copy.dst_layout_tv()
                )
            }
            Self::TiledMma(mma) => {
                write!(f, "tiled MMA {}: threads {}", Tuple::from(mma.tile_shape()), mma.thread_layout())
            }
            Self::Access(access) => access.fmt(f),
            Self::BankConflicts(conflicts) => conflicts.fmt(f),
        }
    }
}
