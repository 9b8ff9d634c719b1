//! The visitor that fuses `alpha`, `beta`, the scales and the caller's traced closures into any kernel's epilogue.

use std::cell::RefCell;
use std::collections::VecDeque;

use cute_collective::prelude::*;
use cute_ptx::prelude::*;

use super::params::{EpilogueTensor, Params};
use super::spec::GemmSpec;
use crate::Role;
use crate::api::epilogue::{Element, Target, Tensors, Use};
use crate::api::role::find;

/// Everything between the accumulators and the store to D.
pub(super) struct Fusion<'a> {
    pub(super) params: &'a Params<'a>,
    /// The kernel computes the transpose of the caller's product.
    pub(super) is_swapped: bool,
    /// The accumulators are stored as they are, for a second kernel.
    pub(super) is_skipped: bool,
    /// The registers in which later chunks' inputs may be on their way. Without any, each chunk waits for L2.
    pub(super) spare_registers: i64,
}

impl<'a> Fusion<'a> {
    pub(super) fn of_gemm(spec: &GemmSpec, params: &'a Params<'a>) -> Self {
        Self {
            params,
            is_swapped: spec.config.swapped,
            is_skipped: spec.leaves_epilogue,
            spare_registers: spec.spare_registers(),
        }
    }

    /// Starts bringing the inputs of `work` into L2, with `threads` threads.
    pub(super) fn prefetch_inputs(&self, work: WorkTile, threads: i64) -> Result {
        let mut unpaired = self.inputs().filter(|input| !input.paired);
        unpaired.try_for_each(|input| {
            when(self.reads(input.role), || prefetch_tile(work, &input.tensor, threads))
        })
    }

    /// Runs `epilogue` on `accumulators`, with `store` as its last visitor.
    pub(super) fn run(
        &self,
        epilogue: &Epilogue,
        work: WorkTile,
        accumulators: &Tensor<Registers>,
        store: &dyn Visitor,
    ) -> Result {
        self.run_with(epilogue, work, &epilogue.chunks_of(accumulators), store)
    }

    /// As [`run`](Self::run), for accumulators that come into registers a chunk at a time.
    pub(super) fn run_with(
        &self,
        epilogue: &Epilogue,
        work: WorkTile,
        chunk_at: &dyn Fn([i64; 2]) -> Result<Tensor<Registers>>,
        store: &dyn Visitor,
    ) -> Result {
        let Params { problem, tensors, alpha, .. } = self.params;
        let quantize = self.params.scales_of_d.as_ref().zip(problem.quantized_block());
        let quantize = quantize
            .map(|scales| Quantize::new(epilogue, scales, (store, problem.format(Role::D).dtype)))
            .transpose()?;
        let store = quantize.as_ref().map_or(store, |quantize| quantize);
        let unchanged = || epilogue.run_with(work, chunk_at, &[store]);
        let run = |is_interior| {
            epilogue.run_with(work, chunk_at, &[&self.visitor(epilogue, work, is_interior)?, store])
        };
        let fused = || run(false);
        let only_scales = problem.epilogue.is_identity() && tensors.len() == 1;
        if self.is_skipped {
            unchanged()
        } else if only_scales
            && problem.math.types[2] == DType::I32
            && problem.format(Role::D).dtype == DType::I32
        {
            // Exact scaling of integers goes through f64, which is slow; the usual alpha needs none.
            if_else(alpha.equals(1.0), unchanged, fused)
        } else if self.spare_registers > 0 && !self.params.partials.is_empty() {
            // A large tile's predicates take as many instructions as its reductions.
            if_else(work.coords()?.is_within((work.shape[0] - 1, work.shape[1] - 1))?, || run(true), fused)
        } else {
            fused()
        }
    }

    fn visitor(&self, epilogue: &Epilogue, work: WorkTile, is_interior: bool) -> Result<FusedVisitor<'_>> {
        let mut reductions = Vec::new();
        for (used, tensor) in &self.params.partials {
            let Some(reduction) = used.reduction else { continue };
            let per = if self.is_swapped { reduction.per.transposed() } else { reduction.per };
            reductions.push((
                *used,
                Reduce::new(reduction.op, Partials::new(per, epilogue.layout(), work.shape)?, tensor)
                    .interior(is_interior),
            ));
        }
        Ok(FusedVisitor { fusion: self, reductions, loads: RefCell::default() })
    }

    fn inputs(&self) -> impl Iterator<Item = &'a EpilogueTensor> + use<'a> {
        self.params.tensors.iter().filter(|tensor| !tensor.role.is_written())
    }

    /// What is multiplied by 0 is not read, since it may hold NaNs.
    fn reads(&self, input: Role) -> Pred {
        match input {
            Role::C => !self.params.beta.equals(0.0),
            Role::ScaleA | Role::ScaleB => self.params.shape.k.gt(0),
            _ => Pred::TRUE,
        }
    }

    /// Puts what belongs to the kernel's M and N in the order of the caller's.
    fn callers_order<T>(&self, [m, n]: [T; 2]) -> [T; 2] {
        if self.is_swapped { [n, m] } else { [m, n] }
    }
}

struct FusedVisitor<'a> {
    fusion: &'a Fusion<'a>,
    reductions: Vec<(Use, Reduce<'static>)>,
    /// The inputs of the next chunks.
    loads: RefCell<VecDeque<Vec<Tensor<Registers>>>>,
}

impl FusedVisitor<'_> {
    /// The inputs of `chunk`. It also starts loading those of as many later chunks as there are registers for.
    fn take_inputs(&self, chunk: &Chunk<'_>) -> Result<Vec<Tensor<Registers>>> {
        let (fusion, mut loads) = (self.fusion, self.loads.borrow_mut());
        let start = |chunk: &Chunk<'_>| -> Result<Vec<_>> {
            fusion
                .inputs()
                .map(|input| chunk.paired(input.paired).start_load(&input.tensor, fusion.reads(input.role)))
                .collect()
        };
        let own = loads.pop_front().map_or_else(|| start(chunk), Ok)?;
        let mut registers = 0;
        for held in &own {
            registers += num_integer::div_ceil(
                held.layout().to_const()?.cosize()? * held.engine().dtype().bits() as i64,
                32,
            );
        }
        let spare = if self.reductions.is_empty() { fusion.spare_registers } else { 0 };
        for count in loads.len() as i64 + 1..=spare.checked_div(registers).unwrap_or(0) {
            loads.extend(chunk.later(count)?.as_ref().map(start).transpose()?);
        }
        Ok(own)
    }
}

impl Visitor for FusedVisitor<'_> {
    fn visit(&self, chunk: &Chunk<'_>, accumulators: Values) -> Result<Values> {
        let (fusion, params) = (self.fusion, self.fusion.params);
        let real = params.problem.math.epilogue_type;
        let values_of =
            |(input, held): (&EpilogueTensor, _)| Ok((input.role, Values::of(&held)?.to_floats(real)));
        let inputs =
            fusion.inputs().zip(self.take_inputs(chunk)?).map(values_of).collect::<Result<Vec<_>>>()?;
        let input = |role| inputs.iter().find(|input| input.0 == role).map(|input| &input.1);

        let mut values = accumulators.to_floats(real);
        for (element, value) in values.iter_mut().enumerate() {
            let scales = fusion.callers_order([Role::ScaleA, Role::ScaleB]).into_iter().filter_map(input);
            let factors: Vec<_> = scales.map(|scales| scales[element]).chain([params.alpha]).collect();
            // The product of the factors may leave f32's range although the result does not. The sums of 8-bit operands are
            // moderate, so those can take one factor after another.
            let needs_f64 =
                real == DType::F32 && factors.len() > 1 && params.problem.math.types[0].bytes() > 1;
            let scaled = |value: Float| factors.iter().fold(value, |value, &factor| factor * value);
            *value = if needs_f64 { scaled(value.to_f64()).to_f32() } else { scaled(*value) };
            if let Some(c) = input(Role::C) {
                *value = c[element].mul_add(params.beta, *value);
            }
        }

        let position = |element| {
            let [row, column, batch] = chunk.coordinate(element)?;
            let [row, column] = fusion.callers_order([row, column]);
            Ok([row, column, batch])
        };
        let positions = (0..values.len()).map(position).collect::<Result<_>>()?;
        let mut tensors =
            ChunkTensors { scalars: &params.scalars, inputs, chunk, positions, writes: Vec::new() };
        params.problem.epilogue.apply(real, &mut values, &mut tensors)?;

        for output in params.tensors.iter().filter(|tensor| matches!(tensor.role, Role::Output(_))) {
            let at =
                |element| tensors.last_write(output.role, if output.paired { element & !1 } else { element });
            chunk
                .paired(output.paired)
                .store_if(&output.tensor, &(0..values.len()).map(at).collect::<Vec<_>>())?;
        }
        for (used, reduce) in &self.reductions {
            reduce.absorb(&chunk.paired(used.paired), tensors.writes_to(used.role))?;
        }
        Ok(Values::Float(values))
    }

    fn end(&self, work: WorkTile) -> Result {
        self.reductions.iter().try_for_each(|(_, reduce)| reduce.end(work))
    }
}

/// What the epilogue's steps reach in one chunk.
struct ChunkTensors<'a> {
    scalars: &'a [(Role, Float)],
    inputs: Vec<(Role, Vec<Float>)>,
    chunk: &'a Chunk<'a>,
    positions: Vec<[Int; 3]>,
    /// The output, and the element, condition and value of each write, in order.
    writes: Vec<(Role, (usize, Pred, Float))>,
}

impl ChunkTensors<'_> {
    fn writes_to(&self, role: Role) -> impl Iterator<Item = (usize, Pred, Float)> {
        self.writes.iter().filter(move |write| write.0 == role).map(|write| write.1)
    }

    /// Whether any step writes an element of an output, and the value of the last that does.
    fn last_write(&self, role: Role, element: usize) -> (Pred, Float) {
        self.writes_to(role)
            .filter(|write| write.0 == element)
            .map(|(_, condition, value)| (condition, value))
            .reduce(|(any, earlier), (condition, value)| (any | condition, condition.select(value, earlier)))
            .unwrap_or((Pred::FALSE, 0.0.into()))
    }
}

impl Tensors for ChunkTensors<'_> {
    fn position(&self, element: usize) -> [Int; 3] {
        self.positions[element]
    }

    fn is_inside(&self, element: usize) -> Result<Pred> {
        self.chunk.is_inside(element)
    }

    fn read(&mut self, role: Role, element: Element) -> Result<Float> {
        let input = self.inputs.iter().find(|input| input.0 == role).map(|input| input.1[element.index]);
        Ok(input
            .or(find(self.scalars, role))
            .expect("the kernel declares all that the epilogue's traces use"))
    }

    fn write_if(&mut self, condition: Pred, target: Target, element: Element, value: Float) -> Result {
        self.writes.push((target.role, (element.index, condition, value)));
        Ok(())
    }
}
