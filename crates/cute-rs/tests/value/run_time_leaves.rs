//! The algebra on integers whose values it cannot see, as in a kernel. Once the values are revealed, each
//! answer must obey the same law as for constants.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::{Add, BitAnd, BitXor, Div, Mul, Rem, Shl, Shr, Sub};

use cute_rs::Index;
use cute_rs::value::{Error, Layout, Leaf, Tensor, Tiler};
use proptest::prelude::*;

use crate::laws::{self, sorted, values};
use crate::layout;
use crate::random::{for_all, if_answered, layouts};

/// An integer that may keep its value from the algebra.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Symbolic {
    value: i64,
    /// Identifies the computation behind a run-time value; `None` for a constant.
    name: Option<u64>,
}

impl Symbolic {
    pub(crate) fn hidden(value: i64, name: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        name.hash(&mut hasher);
        Self { value, name: Some(hasher.finish()) }
    }

    fn combine(self, operator: &str, other: Self, value: i64) -> Self {
        match (self.as_const(), operator, other.as_const()) {
            (Some(_), _, Some(_)) | (Some(0), "mul", _) | (_, "mul", Some(0)) => value.into(),
            (Some(1), "mul", _) | (Some(0), "add", _) => other,
            (_, "mul" | "div", Some(1)) | (_, "add" | "sub", Some(0)) => self,
            _ => Self::hidden(value, (self.name, self.value, operator, other.name, other.value)),
        }
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $right:ty),*) => {$(
        impl $operator<$right> for Symbolic {
            type Output = Self;

            fn $method(self, other: $right) -> Self {
                let other = Self::from(other);
                self.combine(stringify!($method), other, self.value.$method(other.value))
            }
        }
    )*};
}
operators!(Add add Self, Sub sub Self, Mul mul Self, Div div Self, Rem rem Self, BitAnd bitand Self, BitXor bitxor Self);
operators!(Shl shl u32, Shr shr u32);

impl From<i64> for Symbolic {
    fn from(value: i64) -> Self {
        Self { value, name: None }
    }
}

impl From<u32> for Symbolic {
    fn from(value: u32) -> Self {
        i64::from(value).into()
    }
}

impl fmt::Display for Symbolic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}

impl Index for Symbolic {}

impl Leaf for Symbolic {
    fn as_const(self) -> Option<i64> {
        self.name.is_none().then_some(self.value)
    }

    fn divisor(self) -> i64 {
        self.as_const().map_or(if self.value % 2 == 0 { 2 } else { 1 }, i64::abs)
    }

    /// A kernel would check this at launch, and not run if it failed.
    fn require_multiple_of(self, factor: i64) -> bool {
        factor != 0 && self.value % factor == 0
    }
}

fn reveal(symbolic: &Layout<Symbolic>) -> Layout {
    layout(&symbolic.to_string())
}

/// Hides extent `i` if bit `2i` of `mask` is set, and stride `i` if bit `2i + 1` is. Equal values get the
/// same name, as they do when one register holds both.
fn hide(layout: &Layout, mask: u8) -> Layout<Symbolic> {
    let leaf = |value: i64, bit: u32| {
        if mask >> bit & 1 == 1 { Symbolic::hidden(value, value) } else { value.into() }
    };
    let (mut even, mut odd) = ((0..).step_by(2), (1..).step_by(2));
    let shape = layout.shape().map(&mut |&extent| leaf(extent, even.next().unwrap()));
    Layout::new(shape, layout.stride().map(&mut |stride| leaf(stride.scale(), odd.next().unwrap()))).unwrap()
}

/// A layout, and the same with about a quarter of its integers hidden.
fn pairs(leaves: usize) -> impl Strategy<Value = (Layout, Layout<Symbolic>)> {
    (layouts(leaves), any::<u8>(), any::<u8>())
        .prop_map(|(layout, a, b)| (layout.clone(), hide(&layout, a & b)))
}

#[test]
fn evaluation_ranges_and_coalescing_agree_with_constants() {
    for_all(pairs(4), |(plain, symbolic)| {
        let offsets = (0..plain.size())
            .map(|index| symbolic.eval(cute_rs::value::Coord::at(Symbolic::hidden(index, "i"))));
        assert!(offsets.map(|offset| offset.unwrap().value).eq(values(&plain)));
        let range = symbolic.offset_range().unwrap().map(|range| range.start().value..=range.end().value);
        assert_eq!((Ok(range), Ok(symbolic.cosize().unwrap().value)), (plain.offset_range(), plain.cosize()));
        assert_eq!(values(&reveal(&symbolic.coalesce())), values(&plain));
        assert_eq!(laws::distinct(values(&reveal(&symbolic.filter()))), laws::distinct(values(&plain)));
        true
    });
}

#[test]
fn composition() {
    for_all((pairs(4), pairs(3)), |((outer, hidden_outer), (inner, hidden_inner))| {
        let result = hidden_outer.composition(hidden_inner);
        if_answered(result, |result| laws::composition(&outer, &inner.into(), &reveal(result)))
    });
}

#[test]
fn complement() {
    for_all((pairs(3), 1..100_i64, any::<bool>()), |((plain, symbolic), target, hidden)| {
        let result =
            symbolic.complement(if hidden { Symbolic::hidden(target, "target") } else { target.into() });
        if_answered(result, |result| laws::complement(&plain, target, &reveal(result)))
    });
}

#[test]
fn divide() {
    for_all((pairs(2), pairs(2)), |((plain, symbolic), (tile, hidden_tile))| {
        let result = symbolic.logical_divide(hidden_tile);
        if_answered(result, |result| laws::logical_divide(&plain, &tile.into(), &reveal(result)))
    });
}

#[test]
fn product() {
    for_all((pairs(2), pairs(2)), |((block, hidden_block), (arrangement, hidden_arrangement))| {
        let result = hidden_block.logical_product(hidden_arrangement);
        // A mode that turns out to have extent 1 has had room left for it, which a constant one has not.
        let leaves_room =
            hidden_block.shape().leaves().iter().any(|extent| extent.value == 1 && extent.name.is_some());
        if_answered(result, |result| {
            if leaves_room {
                laws::copies_stay_apart(&block, &arrangement, &reveal(result));
            } else {
                laws::logical_product(&block, &arrangement.into(), &reveal(result));
            }
        })
    });
}

#[test]
fn a_product_leaves_room_for_a_run_time_mode_whatever_its_extent() {
    let product = hide(&layout("(1,2):(3,1)"), 0b0001).logical_product(2).unwrap();
    assert_eq!(reveal(&product), layout("((1,2),2):((3,1),3)"));
}

#[test]
fn inverses_and_common_vectors() {
    for_all((pairs(3), pairs(3)), |((plain, symbolic), (other, hidden_other))| {
        laws::right_inverse(&plain, &reveal(&symbolic.right_inverse().unwrap()));
        let common = symbolic.max_common_layout(&hidden_other).unwrap();
        laws::right_inverse(&plain, &common);
        laws::right_inverse(&other, &common);
        if_answered(symbolic.left_inverse(), |result| laws::left_inverse(&plain, &reveal(result)))
    });
}

#[test]
fn recasts() {
    for_all((pairs(4), 1..5_i64), |((plain, symbolic), factor)| {
        if_answered(symbolic.downcast(factor), |result| laws::downcast(&plain, factor, &reveal(result)));
        if_answered(symbolic.upcast(factor), |result| laws::upcast(&plain, factor, &reveal(result)))
    });
}

#[test]
fn tiling_a_run_time_matrix_keeps_the_tile_constant() {
    let [m, k, lda] = [100, 70, 72].map(|value| Symbolic::hidden(value, value));
    let matrix = Tensor::new((), Layout::new([m, k], [lda, 1_i64.into()]).unwrap());
    let tiles = matrix.local_tile([32, 16], (2, ..)).unwrap();
    assert_eq!(
        (reveal(tiles.layout()), tiles.origin().linear().value),
        (layout("(32,16,5):(72,1,16)"), 64 * 72)
    );
    let constant: Vec<_> = tiles.layout().extents().into_iter().map(Leaf::as_const).collect();
    assert_eq!(constant, [Some(32), Some(16), None]);
}

#[test]
fn a_run_time_tile_of_one_gives_a_tile_for_each_element() {
    for (tile, expected) in [(1, "(1,33):(1,1)"), (8, "(8,5):(1,8)")] {
        let divided =
            layout("33:1").lift().logical_divide(Tiler::Extent(Symbolic::hidden(tile, "tile"))).unwrap();
        assert_eq!(reveal(&divided), layout(expected));
    }
}

#[test]
fn a_compact_layout_composes_alike_whichever_extents_are_hidden() {
    // The last hides the 4 both as an extent and as a stride.
    for mask in [0b0000, 0b0100, 0b1101] {
        let result = hide(&layout("(4,3):(1,4)"), mask).composition(6).unwrap();
        assert_eq!(result.to_const(), Ok(layout("6:1")));
    }
}

#[test]
fn a_run_time_matrix_can_be_transposed() {
    let matrix = hide(&layout("(5,7):(9,1)"), 0b0111);
    let transposed = matrix.composition(hide(&layout("(7,5):(5,1)"), 0b0111)).unwrap();
    assert_eq!(reveal(&transposed), layout("(7,5):(1,9)"));
    assert_eq!(sorted(values(&reveal(&transposed))), sorted(values(&reveal(&matrix))));
}

#[test]
fn modes_that_together_overflow_a_run_time_extent_are_refused() {
    let result = hide(&layout("(3,5):(1,7)"), 0b0001).composition(layout("(3,3):(1,1)").lift());
    assert!(matches!(result, Err(Error::Carry { reached: 4, extent: None, .. })), "{result:?}");
}
