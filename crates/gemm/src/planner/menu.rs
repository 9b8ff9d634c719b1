//! The few kernels that serve every M of one weight matrix.
//!
//! A server sees each M from 1 to thousands, and a kernel takes a tenth of a second to compile. So the planner
//! first finds the best kernels for some round values of M, and then chooses among those alone.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use super::{Planner, family::Member};
use crate::{DeviceFacts, kernels::GemmSpec};

/// With the two kernels that add slices of K, and two that repack, that makes 24.
const MOST_KERNELS: usize = 20;

/// The values of M that get their own best kernel while there is room, the likeliest first.
const ROUND_ROWS: [usize; 36] = [
    8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 384, 768, 1536, 3072, 192, 96, 48, 6144, 2304,
    1280, 640, 2560, 320, 4352, 896, 1792, 3584, 160, 448, 5120, 1152, 224, 7168, 16384, 80,
];

/// Finding a menu takes about a millisecond, and the one-call API plans each call.
static KNOWN: LazyLock<Mutex<HashMap<Key, Arc<[Member]>>>> = LazyLock::new(Mutex::default);
const MOST_KNOWN: usize = 512;

/// All that a menu depends on.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    facts: DeviceFacts,
    specs: [GemmSpec; 2],
    n_k_and_batch: [usize; 3],
    straddling: [u8; 2],
    batch_invariant: bool,
}

impl Planner<'_> {
    pub(super) fn menu(&self) -> Arc<[Member]> {
        let Self { shape, straddling, .. } = *self;
        let key = Key {
            facts: self.facts.clone(),
            specs: self.specs.clone(),
            n_k_and_batch: [shape.n, shape.k, shape.batch],
            straddling,
            batch_invariant: shape.batch_invariant,
        };
        let known = || KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(menu) = known().get(&key) {
            return Arc::clone(menu);
        }
        let (menu, mut known) = (self.find_menu(), known());
        if known.len() == MOST_KNOWN {
            known.clear();
        }
        known.insert(key, Arc::clone(&menu));
        menu
    }

    fn find_menu(&self) -> Arc<[Member]> {
        let (family, mut menu) = (self.family(), Vec::new());
        // One kernel must apply at any M, even if all the winners split K.
        let unsplit: Vec<Member> =
            family.iter().copied().filter(|member| member.config.slices() == 1).collect();
        let fallback = self.best(&unsplit, 16384);
        let winners = ROUND_ROWS.into_iter().filter_map(|rows| self.best(&family, rows));
        for (member, _) in fallback.into_iter().chain(winners) {
            if !menu.contains(&member) {
                menu.push(member);
            }
            if menu.len() == MOST_KERNELS {
                break;
            }
        }
        menu.into()
    }
}
