//! Copies between tensors, one atom at a time.

mod axpby;
mod bulk;
mod vectorize;

pub use axpby::axpby;
pub(crate) use bulk::reduction_type;
pub use bulk::{bulk_load, bulk_reduce, bulk_store};
use cute_rs::value::{CopyAtom, CopyKind, Layout, Leaf, ThreadCopy};
pub use vectorize::copy_vectorized;
use vectorize::has_run;
pub(crate) use vectorize::is_vectorizable;

use crate::error::{ensure, invalid};
use crate::ir::{Arg, args};
use crate::memory::{Pointer, Storage, load, require_inside, store};
use crate::thread::require_member;
use crate::trace::{Feature, emit, locate};
use crate::{Coords, Int, Pred, Registers, Result, Space, Tensor, Within, if_else};

/// Copies the tile `src` to the tile `dst`; this thread does its part of `tiled`.
///
/// The builder proves that each vector is contiguous and aligned. A `cp.async` has only started when this
/// returns: see [`AsyncStages`](crate::AsyncStages).
#[track_caller]
pub fn copy<S: Space, D: Space>(
    tiled: impl Into<ThreadCopy<Int>>,
    src: &Tensor<S>,
    dst: &Tensor<D>,
) -> Result {
    locate();
    let tiled = &tiled.into();
    check_tiles(tiled, &src.layout().extents(), &dst.layout().extents())?;
    copy_atoms(tiled.tiled().atom(), &tiled.partition_src(src)?, &tiled.partition_dst(dst)?, None)
}

/// As [`copy`], for a tile that may overhang its tensor in global memory. `coords` is the same tile of the
/// identity tensor.
///
/// Outside the tensor, loads give zeros and stores are skipped.
#[doc(alias = "copy_if")]
#[track_caller]
pub fn copy_within<S: Space, D: Space>(
    tiled: impl Into<ThreadCopy<Int>>,
    src: &Tensor<S>,
    dst: &Tensor<D>,
    coords: &Coords,
) -> Result {
    locate();
    let tiled = &tiled.into();
    check_tiles(tiled, &src.layout().extents(), &dst.layout().extents())?;
    check_tiles(tiled, &src.layout().extents(), &coords.layout().extents())?;
    let coords = tiled.partition_src(coords)?;
    copy_atoms(tiled.tiled().atom(), &tiled.partition_src(src)?, &tiled.partition_dst(dst)?, Some(&coords))
}

fn check_tiles(tiled: &ThreadCopy<Int>, a: &[Int], b: &[Int]) -> Result {
    require_member("the copy", tiled.index(), tiled.tiled().threads())?;
    let step = tiled.tiled().tile_shape();
    ensure!(
        a == b,
        "the tiles of a copy have the shapes {a:?} and {b:?}; cut both ends, and any coordinates, alike"
    );
    let divides =
        a.len() >= step.len() && a.iter().zip(step).all(|(extent, step)| extent.divisor() % step == 0);
    ensure!(
        divides,
        "steps of {step:?} do not cover a tile of {a:?}; for an MMA's copy, a step is what `permuted` made it"
    );
    Ok(())
}

/// Copies tensors that are already this thread's own, in the order of their layouts: CuTe's `copy`.
///
/// With `coords`, partitioned alike, it is predicated as [`copy_within`] is.
#[track_caller]
pub fn copy_atoms<S: Space, D: Space>(
    atom: &CopyAtom,
    src: &Tensor<S>,
    dst: &Tensor<D>,
    coords: Option<&Coords>,
) -> Result {
    locate();
    let src = Side::new(atom, src, atom.src_layout().extents()[1])?;
    let dst = Side::new(atom, dst, atom.dst_layout().extents()[1])?;
    ensure!(src.atoms == dst.atoms, "the source has {} atoms and the destination {}", src.atoms, dst.atoms);
    ensure!(coords.is_none() || atom.threads() == 1, "ldmatrix and stmatrix cannot be predicated by element");
    let has_edges = [&src, &dst].iter().any(|side| matches!(side.tensor.engine(), Storage::Global(_)));
    ensure!(coords.is_none() || has_edges, "only a copy to or from global memory can be predicated");
    (0..src.atoms).try_for_each(|index| {
        let edge = coords.map(|coords| Edge::of(coords, index * src.values, src.values)).transpose()?;
        let splits_a_byte =
            matches!(edge, Some(Edge::Prefix(count)) if atom.dtype().bits() == 4 && count.divisor() % 2 != 0);
        ensure!(!splits_a_byte, "the edge of a tensor of {} must be known not to split a byte", atom.dtype());
        copy_one(atom.kind(), &src, &dst, index, edge.unwrap_or(Edge::Whole(Pred::TRUE)))
    })
}

/// One end of a copy.
struct Side {
    tensor: Tensor<Storage>,
    /// Where each element lies, for a tensor in registers.
    indices: Vec<usize>,
    values: i64,
    atoms: i64,
}

/// The elements of one atom, at one end.
#[derive(Clone, Copy)]
enum Place<'a> {
    Memory(Pointer),
    Registers(Registers, &'a [usize]),
}

impl Side {
    fn new<E: Space>(atom: &CopyAtom, tensor: &Tensor<E>, values: i64) -> Result<Self> {
        let (storage, layout): (Storage, _) = ((*tensor.engine()).into(), tensor.layout());
        ensure!(
            storage.dtype() == atom.dtype(),
            "a copy of {} cannot move {}",
            atom.dtype(),
            storage.dtype()
        );
        let size = layout.const_size()?;
        ensure!(size % values == 0, "{layout} does not divide into atoms of {values} values");
        let indices = if let Storage::Registers(registers) = storage {
            registers.indices(tensor)?
        } else {
            let advice = match atom.kind() {
                CopyKind::LoadMatrix { transpose } | CopyKind::StoreMatrix { transpose } if transpose => {
                    "; a tile that is contiguous along its other mode needs the atom without `.trans`"
                }
                CopyKind::LoadMatrix { .. } | CopyKind::StoreMatrix { .. } => {
                    "; a tile that is contiguous along its other mode needs the transposing atom (`.trans`)"
                }
                _ => "",
            };
            ensure!(
                values == 1 || has_run(layout, values),
                "a vector's {values} elements are not contiguous in {layout}{advice}"
            );
            require_inside(tensor)?;
            Vec::new()
        };
        Ok(Self { tensor: tensor.with_engine(storage), indices, values, atoms: size / values })
    }

    fn place(&self, first: i64, count: i64) -> Result<Place<'_>> {
        Ok(match *self.tensor.engine() {
            Storage::Registers(registers) => {
                Place::Registers(registers, &self.indices[first as usize..][..count as usize])
            }
            memory => Place::Memory(memory.pointer(self.tensor.locate(first)?.linear(), count)?),
        })
    }

    fn atom(&self, index: i64) -> Result<Place<'_>> {
        self.place(index * self.values, self.values)
    }
}

/// How much of a vector lies inside its tensor.
#[derive(Clone, Copy)]
enum Edge {
    /// All of it where the condition holds, else none.
    Whole(Pred),
    /// This many of its first elements; possibly none, possibly more than it has.
    Prefix(Int),
}

impl Edge {
    fn of(coords: &Coords, first: i64, count: i64) -> Result<Self> {
        let inside = coords.is_within(first)?;
        if count == 1 {
            return Ok(Self::Whole(inside));
        }
        let axis =
            coords.layout().coalesce().leaves()[0].stride.axis().filter(|_| has_run(coords.layout(), count));
        let axis = axis.ok_or_else(|| {
            invalid!("a predicated vector must run along one axis, unlike in {}", coords.layout())
        })?;
        let (start, extent) = (coords.coordinate(first)?[axis], coords.engine().extents()[axis]);
        if start.divisor() % count == 0 && extent.divisor() % count == 0 {
            return Ok(Self::Whole(inside));
        }
        ensure!(*start.range().start() >= 0, "a predicated vector must not straddle the start of its tensor");
        Ok(Self::Prefix(inside.select(extent - start, 0)))
    }
}

fn copy_one(kind: CopyKind, src: &Side, dst: &Side, index: i64, edge: Edge) -> Result {
    let bits = src.tensor.engine().dtype().bits() as i64;
    let (bytes, smallest) = (src.values * bits / 8, (8 / bits).max(1));
    match (kind, src.atom(index)?, dst.atom(index)?, edge) {
        (CopyKind::Vector, from, to, Edge::Whole(inside)) => copy_vector(src, from, to, src.values, inside),
        (CopyKind::Vector, from, to, Edge::Prefix(count)) => if_else(
            count.ge(src.values),
            || copy_vector(src, from, to, src.values, Pred::TRUE),
            || {
                (0..src.values).step_by(smallest as usize).try_for_each(|element| {
                    let at = index * src.values + element;
                    copy_vector(
                        src,
                        src.place(at, smallest)?,
                        dst.place(at, smallest)?,
                        smallest,
                        count.gt(element),
                    )
                })
            },
        ),
        (CopyKind::Async, Place::Memory(from), Place::Memory(to), _)
            if [from.space(), to.space()] == ["global", "shared"] =>
        {
            let mut operands = args![to, from, bytes];
            match edge {
                Edge::Whole(Pred::TRUE) => {}
                Edge::Whole(inside) => {
                    Feature::IGNORE_SOURCE.require();
                    operands.push((!inside).into());
                }
                Edge::Prefix(count) => {
                    // Without its range this would be a 64-bit division, for which ptxas calls a subroutine.
                    let count = count.min(src.values).assume_within(0..=src.values);
                    operands.push((count * bits / 8).b32());
                }
            }
            // Only 16-byte copies can bypass L1.
            let (level, (hint, policy)) = (if bytes == 16 { "cg" } else { "ca" }, from.hint().for_l2());
            operands.extend(policy);
            emit(format!("cp.async.{level}.shared.global{hint}"), operands);
            Ok(())
        }
        (CopyKind::LoadMatrix { transpose }, Place::Memory(from), Place::Registers(to, indices), _)
            if from.space() == "shared" =>
        {
            to.write_words(indices, |words| {
                emit(
                    matrix_opcode("ldmatrix", words.len(), transpose),
                    args![Arg::vector(words.iter().copied()), from],
                );
            });
            Ok(())
        }
        (CopyKind::StoreMatrix { transpose }, Place::Registers(from, indices), Place::Memory(to), _)
            if to.space() == "shared" =>
        {
            Feature::since_hopper("stmatrix").require();
            let words = from.read_words(indices);
            emit(matrix_opcode("stmatrix", words.len(), transpose), args![to, Arg::vector(words)]);
            Ok(())
        }
        (_, from, to, _) => {
            Err(invalid!("a copy of the kind {kind:?} cannot go from {} to {}", from.space(), to.space()))
        }
    }
}

impl Place<'_> {
    fn space(self) -> &'static str {
        match self {
            Self::Memory(pointer) => pointer.space(),
            Self::Registers(..) => "registers",
        }
    }
}

fn matrix_opcode(name: &str, matrices: usize, transpose: bool) -> String {
    format!("{name}.sync.aligned.m8n8.x{matrices}{}.shared.b16", if transpose { ".trans" } else { "" })
}

/// Moves `count` elements. Only global memory has edges, so `inside` guards that end.
fn copy_vector(src: &Side, from: Place<'_>, to: Place<'_>, count: i64, inside: Pred) -> Result {
    let dtype = src.tensor.engine().dtype();
    let bytes = count as usize * dtype.bits() / 8;
    let guard = |place: Place<'_>| if place.space() == "global" { inside } else { Pred::TRUE };
    match (from, to) {
        (Place::Memory(pointer), Place::Registers(registers, indices)) => {
            registers.write_words(indices, |words| load(pointer, bytes, words, guard(from)));
        }
        (Place::Registers(registers, indices), Place::Memory(pointer)) => {
            store(
                pointer,
                bytes,
                registers.read_words(indices).into_iter().map(Arg::from).collect(),
                guard(to),
            )?;
        }
        (Place::Registers(source, read), Place::Registers(target, written)) => {
            target.move_words(written, source.read_words(read));
        }
        (Place::Memory(_), Place::Memory(_)) => {
            let staging = *Registers::tensor(dtype, Layout::col_major(count)?)?.engine();
            let indices: Vec<usize> = (0..count as usize).collect();
            copy_vector(src, from, Place::Registers(staging, &indices), count, inside)?;
            copy_vector(src, Place::Registers(staging, &indices), to, count, inside)?;
        }
    }
    Ok(())
}
