//! The epilogue's half of a reduction.

use std::cell::RefCell;
use std::fmt;

use cute_ptx::prelude::*;

use super::op::ReduceOp;
use super::partials::Partials;
use crate::epilogue::chunk::Chunk;
use crate::epilogue::values::Values;
use crate::epilogue::visitor::Visitor;
use crate::error::ensure;
use crate::scheduler::WorkTile;

/// The terms of a row that wait to share a maximum and a logarithm, whose latency would otherwise be paid in every chunk.
const LOG_SUM_TERMS: usize = 16;

/// Reduces a function of each element, and passes the elements on unchanged. It writes [`Partials`], which a
/// [`FinalReduction`](super::FinalReduction) completes.
#[doc(alias = "Sm90RowReduction", alias = "Sm90ColReduction", alias = "Sm90ScalarReduction")]
pub struct Reduce<'a> {
    op: ReduceOp,
    partials: Partials,
    tensor: Tensor<Global>,
    term: Box<dyn Fn(Float) -> Float + 'a>,
    is_interior: bool,
    /// The lines that this thread has seen only a part of.
    open: RefCell<Vec<Line>>,
}

/// One row or column, as far as this thread has reduced it.
struct Line {
    /// Where its chunks lie along the mode that survives.
    band: i64,
    index: Int,
    terms: Vec<Float>,
}

impl<'a> Reduce<'a> {
    /// Reduces the elements themselves. `tensor` is of `f32` or `f64`, with the [extents](Partials::extents) of `partials`.
    pub fn new(op: ReduceOp, partials: Partials, tensor: &Tensor<Global>) -> Self {
        Self {
            op,
            partials,
            tensor: tensor.clone(),
            term: Box::new(|value| value),
            is_interior: false,
            open: RefCell::default(),
        }
    }

    /// Reduces `term` of each element.
    #[must_use]
    pub fn of(self, term: impl Fn(Float) -> Float + 'a) -> Self {
        Self { term: Box::new(term), ..self }
    }

    /// Says that the tile does not overhang the result, so that no term needs a predicate.
    #[must_use]
    pub fn interior(self, is_interior: bool) -> Self {
        Self { is_interior, ..self }
    }

    /// Takes in the terms of one chunk, for a visitor that computes them itself. Each is the number of one of the
    /// thread's elements, whether it counts, and its value. Call it once for every chunk.
    pub fn absorb(&self, chunk: &Chunk<'_>, terms: impl IntoIterator<Item = (usize, Pred, Float)>) -> Result {
        let (work, kept) = (chunk.work(), self.partials.per().kept_mode());
        ensure!(
            work.shape == self.partials.tile(),
            "the partial results are for tiles of {:?}, but the epilogue runs on {:?}",
            self.partials.tile(),
            work.shape
        );
        let (band, mut open) = (kept.map_or(0, |mode| chunk.position()[mode]), self.open.borrow_mut());
        let is_wide = self.tensor.engine().dtype() == DType::F64;
        for (element, counts, value) in terms {
            let (at, value) =
                (chunk.coordinate(element)?, if is_wide { value.to_f64() } else { value.to_f32() });
            // A line that lies outside the result is not written.
            let is_inside = match kept {
                _ if self.is_interior => Pred::TRUE,
                Some(mode) => chunk.is_inside_along(element, 1 - mode)?,
                None => chunk.is_inside(element)?,
            };
            let term = (counts & is_inside).select(value, self.op.identity());
            let index = kept.map_or(0.into(), |mode| at[mode]);
            match open.iter_mut().find(|line| line.index == index) {
                Some(line) => line.terms.push(term),
                None => open.push(Line { band, index, terms: vec![term] }),
            }
        }
        let is_last = |mode: usize| (chunk.position()[mode] + 1) * chunk.shape()[mode] == work.shape[mode];
        if (0..2).all(|mode| kept == Some(mode) || is_last(mode)) {
            return open
                .extract_if(.., |line| line.band == band)
                .try_for_each(|line| self.write(chunk, &line));
        }
        let fewest = if self.op == ReduceOp::LogSumExp && kept == Some(0) && self.is_interior {
            LOG_SUM_TERMS
        } else {
            0
        };
        open.iter_mut()
            .filter(|line| line.band == band && line.terms.len() >= fewest)
            .for_each(|line| line.terms = vec![self.op.of(&line.terms)]);
        Ok(())
    }

    fn write(&self, chunk: &Chunk<'_>, line: &Line) -> Result {
        let (work, thread, masks) = (chunk.work(), chunk.owner().index(), &self.partials.lane_masks);
        let value = self.op.across_lanes(&line.terms, masks);
        let (slot, has_elements) = self.partials.slot(work, thread)?;
        let kept = self.partials.per().kept_mode();
        let exists = kept.map_or(Ok(Pred::TRUE), |mode| {
            work.coords().map(|coords| line.index.lt(coords.engine().extents()[mode]))
        })?;
        let index = if chunk.is_paired() && kept == Some(1) { line.index / 2 } else { line.index };
        // A tensor that is too small is not written past its end, and the virtual GPU reports it.
        let extents = self.tensor.layout().extents();
        let (fits, wants) = (slot.lt(extents[0]) & index.lt(extents[1]), has_elements & exists);
        let _ = (wants & !fits).select(Int::from(1), 0).assume_within(0..=0);
        let writes = wants & fits & (thread & masks.iter().sum::<i64>()).equals(0);
        match extents.len() {
            2 => self.tensor.set_if(writes, (slot, index), value),
            _ => self.tensor.set_if(writes, (slot, index, work.batch), value),
        }
    }
}

impl Visitor for Reduce<'_> {
    fn begin(&self, _: WorkTile) -> Result {
        self.open.borrow_mut().clear();
        Ok(())
    }

    fn visit(&self, chunk: &Chunk<'_>, values: Values) -> Result<Values> {
        let terms = values
            .floats()
            .into_iter()
            .enumerate()
            .map(|(element, value)| (element, Pred::TRUE, (self.term)(value)));
        self.absorb(chunk, terms).map(|()| values)
    }

    fn end(&self, _: WorkTile) -> Result {
        ensure!(self.open.borrow().is_empty(), "a reduction has not been given every chunk of its tile");
        Ok(())
    }
}

impl fmt::Debug for Reduce<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reduce")
            .field("op", &self.op)
            .field("partials", &self.partials)
            .finish_non_exhaustive()
    }
}
