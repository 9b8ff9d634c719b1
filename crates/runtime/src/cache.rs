//! A bounded map from keys of any type to values that are made once.

use std::{
    any::{Any, TypeId},
    hash::Hash,
    sync::{Arc, Mutex},
};

use rustc_hash::FxHashMap;

use crate::lock;

/// How many values of one type are kept, beyond those that are in use. A GEMM kernel takes about a third of a MiB.
const CAPACITY: usize = 256;

/// Locked while its value is being made, so that other keys need not wait.
type Slot<V> = Arc<Mutex<Option<Arc<V>>>>;

struct Table<K, V> {
    /// Each slot with the number of its last look-up.
    slots: FxHashMap<K, (Slot<V>, u64)>,
    lookups: u64,
}

impl<K: Hash + Eq, V> Table<K, V> {
    /// Makes room for one more by removing the least recently used of the values that nobody else holds.
    fn evict(&mut self) -> Vec<Slot<V>> {
        let is_idle = |slot: &Slot<V>| {
            Arc::strong_count(slot) == 1
                && lock(slot).as_ref().is_none_or(|value| Arc::strong_count(value) == 1)
        };
        if self.slots.len() < CAPACITY {
            return Vec::new();
        }
        let mut idle: Vec<_> =
            self.slots.values().filter(|(slot, _)| is_idle(slot)).map(|&(_, used)| used).collect();
        idle.sort_unstable();
        let evicted = &idle[..(idle.len() + 1).saturating_sub(CAPACITY)];
        self.slots
            .extract_if(|_, (_, used)| evicted.binary_search(used).is_ok())
            .map(|(_, (slot, _))| slot)
            .collect()
    }
}

/// One [`Table`] for each pair of key and value types.
#[derive(Default)]
pub(crate) struct Cache(Mutex<FxHashMap<TypeId, Box<dyn Any + Send>>>);

impl Cache {
    pub(crate) fn get_or_make<K, V, E>(
        &self,
        key: &K,
        make: impl FnOnce() -> Result<V, E>,
    ) -> Result<Arc<V>, E>
    where
        K: Hash + Eq + ToOwned<Owned: Hash + Eq + Send + 'static> + ?Sized,
        V: Send + Sync + 'static,
    {
        let slot = self.slot::<K, V>(key);
        let mut slot = lock(&slot);
        match &*slot {
            Some(value) => Ok(Arc::clone(value)),
            None => Ok(Arc::clone(slot.insert(Arc::new(make()?)))),
        }
    }

    /// The keys of type `K` that a `V` is kept for.
    pub(crate) fn keys<K: Clone + 'static, V: 'static>(&self) -> Vec<K> {
        let tables = lock(&self.0);
        let table =
            tables.get(&TypeId::of::<Table<K, V>>()).and_then(|table| table.downcast_ref::<Table<K, V>>());
        table.into_iter().flat_map(|table| table.slots.keys()).cloned().collect()
    }

    fn slot<K, V>(&self, key: &K) -> Slot<V>
    where
        K: Hash + Eq + ToOwned<Owned: Hash + Eq + Send + 'static> + ?Sized,
        V: Send + Sync + 'static,
    {
        let mut tables = lock(&self.0);
        let table = tables
            .entry(TypeId::of::<Table<K::Owned, V>>())
            .or_insert_with(|| Box::new(Table::<K::Owned, V> { slots: FxHashMap::default(), lookups: 0 }));
        let table: &mut Table<K::Owned, V> =
            table.downcast_mut().expect("a table is filed under its own type");
        table.lookups += 1;
        if let Some((slot, used)) = table.slots.get_mut(key) {
            *used = table.lookups;
            return Arc::clone(slot);
        }
        let (slot, evicted) = (Slot::default(), table.evict());
        table.slots.insert(key.to_owned(), (Arc::clone(&slot), table.lookups));
        // Unloading a module waits for the device, and other threads need not.
        drop(tables);
        drop(evicted);
        slot
    }
}
