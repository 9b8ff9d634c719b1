//! The layout type: construction, modes and printing.

use std::fmt;

use super::leaf::{checked_mul, constant, is};
use super::tuple::Few;
use super::{Error, Leaf, Result, Stride, Tuple};

/// One leaf of a layout: `extent` steps of `stride`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mode<L = i64> {
    /// How many coordinates the mode has.
    pub extent: L,
    /// How far each one moves.
    pub stride: Stride<L>,
}

impl<L: Leaf> Mode<L> {
    pub(super) fn new(extent: impl Into<L>, stride: impl Into<L>) -> Self {
        Self { extent: extent.into(), stride: stride.into().into() }
    }

    /// `1:0`, which adds nothing to a layout.
    pub(super) fn unit() -> Self {
        Self::new(1, 0)
    }
}

/// A function from coordinates to offsets, written `shape:stride`. The leftmost mode varies fastest.
///
/// No extent is negative, and the size and every offset fit 64 bits: whatever would break that is an error.
///
/// ```
/// use cute_rs::value::Layout;
///
/// let row_major = Layout::new([4, 8], [8, 1])?;
/// assert_eq!(row_major.to_string(), "(4,8):(8,1)");
/// assert_eq!(row_major.eval((2, 3))?, 19);
/// # Ok::<(), cute_rs::value::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Layout<L = i64>(pub(super) Tuple<Mode<L>>);

impl<L: Leaf> Layout<L> {
    /// The layout `shape:stride`. The two must nest alike.
    pub fn new(shape: impl Into<Tuple<L>>, stride: impl Into<Tuple<L>>) -> Result<Self> {
        Self::with_strides(&shape.into(), &stride.into().map(&mut |&scale| scale.into()))
    }

    /// As [`new`](Self::new), with strides that may be basis vectors.
    pub fn with_strides(shape: &Tuple<L>, stride: &Tuple<Stride<L>>) -> Result<Self> {
        if !shape.is_congruent(stride) {
            return Err(Error::Rank(format!("shape {shape} and stride {stride} do not nest alike")));
        }
        let mut strides = stride.leaves().into_iter();
        let mut pair =
            |&extent: &L| Mode { extent, stride: strides.next().expect("the tuples are congruent") };
        Self(shape.map(&mut pair)).checked()
    }

    /// The compact layout whose leftmost mode is contiguous: CuTe's default strides.
    ///
    /// Law: the offset of index `i` is `i`. A mode of extent 1 gets stride 0.
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// assert_eq!(Layout::col_major([4, 1, 8])?.to_string(), "(4,1,8):(1,0,4)");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn col_major(shape: impl Into<Tuple<L>>) -> Result<Self> {
        let shape = shape.into();
        let order: Vec<i64> = (0..).take(shape.leaves().len()).collect();
        Self::ordered(shape, &order)
    }

    /// The compact layout whose rightmost mode is contiguous.
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// assert_eq!(Layout::row_major([4, 8])?.to_string(), "(4,8):(8,1)");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn row_major(shape: impl Into<Tuple<L>>) -> Result<Self> {
        let shape = shape.into();
        let order: Vec<i64> = (0..).take(shape.leaves().len()).map(|leaf: i64| -leaf).collect();
        Self::ordered(shape, &order)
    }

    /// The compact layout whose leaves lie in `order`: the one with the lowest number is contiguous.
    /// Leaves with the same number lie left to right.
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// assert_eq!(Layout::ordered([2, 3, 4], &[2, 0, 1])?.to_string(), "(2,3,4):(12,1,3)");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn ordered(shape: impl Into<Tuple<L>>, order: &[i64]) -> Result<Self> {
        let shape = shape.into();
        let extents = shape.leaves();
        if order.len() != extents.len() {
            return Err(Error::Rank(format!(
                "{} order numbers for the {} leaves of {shape}",
                order.len(),
                extents.len()
            )));
        }
        let mut sequence: Vec<usize> = (0..extents.len()).collect();
        sequence.sort_by_key(|&leaf| order[leaf]);
        let mut strides = vec![L::from(0); extents.len()];
        let mut next = L::from(1);
        for leaf in sequence.into_iter().filter(|&leaf| !is(extents[leaf], 1)) {
            strides[leaf] = next;
            next = checked_mul(next, extents[leaf])?;
        }
        let mut strides = strides.into_iter();
        Self(shape.map(&mut |&extent| Mode::new(extent, strides.next().expect("one for each leaf"))))
            .checked()
    }

    /// The layout that maps each coordinate of `extents` to itself: `(M,N):(1@0,1@1)`.
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// assert_eq!(Layout::identity(&[4, 8])?.locate(9)?.axes()[..2], [1, 2]);
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn identity(extents: &[L]) -> Result<Self> {
        let along =
            |(axis, &extent)| Ok(Tuple::Leaf(Mode { extent, stride: Stride::basis(L::from(1), axis)? }));
        Self(extents.iter().enumerate().map(along).collect::<Result<_>>()?).checked()
    }

    /// The layout whose modes are `modes`: CuTe's `make_layout(a, b, ...)`.
    ///
    /// Law: the offset of `(i, j, ...)` is `a(i) + b(j) + ...`.
    ///
    /// ```
    /// # use cute_rs::value::Layout;
    /// let both = Layout::from_modes([Layout::new(4, 1)?, Layout::new([2, 3], [4, 16])?])?;
    /// assert_eq!(both.to_string(), "(4,(2,3)):(1,(4,16))");
    /// # Ok::<(), cute_rs::value::Error>(())
    /// ```
    pub fn from_modes(modes: impl IntoIterator<Item = Self>) -> Result<Self> {
        Self::nest(modes).checked()
    }

    /// `extent:stride`, with no parentheses.
    pub(super) fn single(extent: L, stride: i64) -> Result<Self> {
        Self(Tuple::Leaf(Mode::new(extent, stride))).checked()
    }

    /// As [`from_modes`](Self::from_modes), for a regrouping of one layout's own modes.
    pub(super) fn nest(modes: impl IntoIterator<Item = Self>) -> Self {
        Self(modes.into_iter().map(|mode| mode.0).collect())
    }

    /// The flat layout of `leaves`, which is `1:0` for none and has no parentheses for one.
    pub(super) fn from_leaves(leaves: Few<Mode<L>>) -> Self {
        Self(match leaves[..] {
            [] => Tuple::Leaf(Mode::unit()),
            [only] => Tuple::Leaf(only),
            _ => Tuple::flat(leaves),
        })
    }

    /// Upholds what every layout promises: no extent is negative, and its size and offsets fit 64 bits.
    pub(super) fn checked(self) -> Result<Self> {
        let (mut size, mut span, mut negative) = (Some(1_i64), Some(1_i64), None);
        self.0.for_each(&mut |mode| {
            let Some(extent) = mode.extent.as_const() else { return };
            if extent < 0 {
                negative = Some(extent);
                return;
            }
            size = size.and_then(|size| size.checked_mul(extent.max(1)));
            let step = mode.stride.scale().as_const().filter(|_| extent > 1).unwrap_or(0);
            span = span.and_then(|span| span.checked_add(step.checked_abs()?.checked_mul(extent - 1)?));
        });
        match (negative, size, span) {
            (Some(extent), ..) => Err(Error::Range(format!("extent {extent} of {self} is negative"))),
            (_, None, _) => Err(Error::Overflow(format!("the size of {self} does not fit 64 bits"))),
            (_, _, None) => Err(Error::Overflow(format!("the offsets of {self} do not fit 64 bits"))),
            _ => Ok(self),
        }
    }

    /// The extents.
    pub fn shape(&self) -> Tuple<L> {
        self.0.map(&mut |mode| mode.extent)
    }

    /// The strides.
    pub fn stride(&self) -> Tuple<Stride<L>> {
        self.0.map(&mut |mode| mode.stride)
    }

    /// Each extent with its stride, left to right.
    pub fn leaves(&self) -> Vec<Mode<L>> {
        self.0.leaves()
    }

    /// The number of top-level modes.
    pub fn rank(&self) -> usize {
        self.0.rank()
    }

    /// How many parentheses enclose the innermost leaf.
    pub fn depth(&self) -> usize {
        self.0.depth()
    }

    /// How many axes the basis strides span, up to the highest; 0 if the layout yields plain offsets.
    pub fn axes(&self) -> usize {
        let mut axes = 0;
        self.0.for_each(&mut |mode| axes = axes.max(mode.stride.axis().map_or(0, |axis| axis + 1)));
        axes
    }

    /// Refuses a layout that yields coordinates, for an operation that needs offsets.
    pub(crate) fn check_plain(&self, lacks: &str) -> Result<()> {
        if self.axes() > 0 {
            return Err(Error::Basis(format!("{self} yields coordinates, so it has no {lacks}")));
        }
        Ok(())
    }

    /// Whether the layout is known to have no coordinates.
    pub fn is_empty(&self) -> bool {
        self.0.any(&|mode| is(mode.extent, 0))
    }

    /// The number of coordinates.
    pub fn size(&self) -> L {
        size_of(&self.0)
    }

    /// The number of coordinates, which must be known now.
    pub fn const_size(&self) -> Result<i64> {
        constant(self.size(), "the size of the layout")
    }

    /// The size of each top-level mode.
    pub fn extents(&self) -> Vec<L> {
        self.0.modes().iter().map(size_of).collect()
    }

    /// The same layout over constants, if all its leaves are known now.
    pub fn to_const(&self) -> Result<Layout> {
        let convert = &mut |mode: &Mode<L>| {
            let (extent, scale) =
                (constant(mode.extent, "an extent")?, constant(mode.stride.scale(), "a stride")?);
            Ok(Tuple::Leaf(Mode { extent, stride: mode.stride.map(|_| scale) }))
        };
        self.0.try_expand(convert).map(Layout)
    }
}

pub(super) fn size_of<L: Leaf>(modes: &Tuple<Mode<L>>) -> L {
    let mut size = L::from(1);
    modes.for_each(&mut |mode| size = size * mode.extent);
    size
}

impl Layout {
    /// The same layout over another kind of leaf, such as a kernel's integers.
    pub fn lift<L: Leaf>(&self) -> Layout<L> {
        Layout(
            self.0.map(&mut |mode| Mode { extent: L::from(mode.extent), stride: mode.stride.map(L::from) }),
        )
    }
}

impl<L: Leaf> From<&Self> for Layout<L> {
    fn from(layout: &Self) -> Self {
        layout.clone()
    }
}

impl<L: Leaf> fmt::Display for Layout<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.shape(), self.stride())
    }
}

impl<L: Leaf> fmt::Debug for Layout<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
