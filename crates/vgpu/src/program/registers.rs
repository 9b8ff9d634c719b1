//! A warp's registers, laid out so that one instruction works on all 32 lanes together.

use std::array;

pub(crate) const WARP_SIZE: usize = 32;

/// A set of lanes.
pub(crate) type Mask = u32;
pub(crate) const ALL_LANES: Mask = Mask::MAX;

/// One value for each lane.
pub(crate) type Lanes<T> = [T; WARP_SIZE];

/// The lanes of a mask, lowest first.
#[inline]
pub(crate) fn lanes(mut mask: Mask) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % WARP_SIZE);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// The lowest lane of a mask that is not empty.
#[inline]
pub(crate) fn first_lane(mask: Mask) -> usize {
    mask.trailing_zeros() as usize % WARP_SIZE
}

/// The lanes for which `test` holds.
#[inline]
pub(crate) fn mask_where(test: impl Fn(usize) -> bool) -> Mask {
    (0..WARP_SIZE).fold(0, |mask, lane| mask | if test(lane) { LANE_BITS[lane] } else { 0 })
}

/// `1 << lane` as a table, which vectorises where a variable shift does not.
pub(crate) const LANE_BITS: Lanes<u32> = {
    let (mut bits, mut lane) = ([0; WARP_SIZE], 0);
    while lane < WARP_SIZE {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    bits
};

/// A register or a constant: one row of 32-bit words, or two in succession for 64 bits.
/// Above a value narrower than 32 bits lies garbage, which each instruction ignores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reg {
    pub row: u32,
    pub is_wide: bool,
}

impl Reg {
    /// Takes what is written to `_`.
    pub(crate) const SINK: Self = Self { row: 0, is_wide: false };
    /// As many as the widest register has.
    pub(crate) const SINK_ROWS: u32 = 4;

    /// The `index`-th 32-bit word, from the lowest.
    pub(crate) const fn word(self, index: u32) -> Self {
        Self { row: self.row + index, is_wide: false }
    }
}

/// A predicate register, perhaps negated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pred {
    pub index: u32,
    pub is_negated: bool,
}

impl Pred {
    /// Predicate 0 is never written, and so always false.
    pub(crate) const FALSE: Self = Self { index: 0, is_negated: false };
    pub(crate) const TRUE: Self = Self { index: 0, is_negated: true };
    pub(crate) const SINK: Self = Self { index: 1, is_negated: false };
    /// The carry flag of extended-precision arithmetic.
    pub(crate) const CARRY: Self = Self { index: 2, is_negated: false };
    pub(crate) const RESERVED: u32 = 3;
}

impl std::ops::Not for Pred {
    type Output = Self;

    fn not(self) -> Self {
        Self { is_negated: !self.is_negated, ..self }
    }
}

#[derive(Clone, Debug, Default, Hash)]
pub(crate) struct Registers {
    rows: Vec<Lanes<u32>>,
    predicates: Vec<Mask>,
}

/// One lane's registers and predicates.
pub(crate) struct LaneState {
    words: Vec<u32>,
    predicates: Vec<Mask>,
}

impl Registers {
    pub(crate) fn save(&self, lane: usize) -> LaneState {
        LaneState {
            words: self.rows.iter().map(|row| row[lane]).collect(),
            predicates: self.predicates.clone(),
        }
    }

    pub(crate) fn restore(&mut self, lane: usize, state: &LaneState) {
        self.rows.iter_mut().zip(&state.words).for_each(|(row, &word)| row[lane] = word);
        for (bits, saved) in self.predicates.iter_mut().zip(&state.predicates) {
            *bits ^= (*bits ^ saved) & 1 << lane;
        }
    }

    /// Starts over with each row holding one word in all lanes, and every predicate false.
    pub(crate) fn reset(&mut self, words: &[u32], predicates: u32) {
        self.rows.clear();
        self.rows.extend(words.iter().map(|&word| [word; WARP_SIZE]));
        self.predicates.clear();
        self.predicates.resize(predicates as usize, 0);
    }

    /// The low 32 bits.
    #[inline]
    pub(crate) fn words(&self, reg: Reg) -> &Lanes<u32> {
        &self.rows[reg.row as usize]
    }

    #[inline]
    pub(crate) fn set_words(&mut self, reg: Reg, mask: Mask, words: &Lanes<u32>) {
        let row = &mut self.rows[reg.row as usize];
        if mask == ALL_LANES { *row = *words } else { blend(row, mask, words) }
    }

    /// The low and the high 32 bits.
    #[inline]
    pub(crate) fn halves(&self, reg: Reg) -> [&Lanes<u32>; 2] {
        [self.words(reg), if reg.is_wide { self.words(reg.word(1)) } else { &[0; WARP_SIZE] }]
    }

    #[inline]
    pub(crate) fn values(&self, reg: Reg) -> Lanes<u64> {
        let [low, high] = self.halves(reg);
        array::from_fn(|lane| u64::from(high[lane]) << 32 | u64::from(low[lane]))
    }

    pub(crate) fn set_values(&mut self, reg: Reg, mask: Mask, values: &Lanes<u64>) {
        self.set_words(reg, mask, &array::from_fn(|lane| values[lane] as u32));
        if reg.is_wide {
            self.set_words(reg.word(1), mask, &array::from_fn(|lane| (values[lane] >> 32) as u32));
        }
    }

    #[inline]
    pub(crate) fn value(&self, reg: Reg, lane: usize) -> u64 {
        let high = if reg.is_wide { self.words(reg.word(1))[lane] } else { 0 };
        u64::from(high) << 32 | u64::from(self.words(reg)[lane])
    }

    #[inline]
    pub(crate) fn set_value(&mut self, reg: Reg, lane: usize, value: u64) {
        self.rows[reg.row as usize][lane] = value as u32;
        if reg.is_wide {
            self.rows[reg.row as usize + 1][lane] = (value >> 32) as u32;
        }
    }

    #[inline]
    pub(crate) fn test(&self, pred: Pred) -> Mask {
        let bits = self.predicates[pred.index as usize];
        if pred.is_negated { !bits } else { bits }
    }

    #[inline]
    pub(crate) fn set_pred(&mut self, pred: Pred, mask: Mask, value: Mask) {
        let bits = &mut self.predicates[pred.index as usize];
        *bits = *bits & !mask | value & mask;
    }
}

#[inline(never)]
fn blend(row: &mut Lanes<u32>, mask: Mask, words: &Lanes<u32>) {
    for lane in 0..WARP_SIZE {
        row[lane] = if mask & LANE_BITS[lane] == 0 { row[lane] } else { words[lane] };
    }
}
