//! Vector clocks that share their storage until they differ.

use std::rc::Rc;

use smallvec::SmallVec;

/// An agent's index within its cluster.
pub(crate) type Agent = u32;

/// An agent's own count of its events. It starts at 1, so that 0 is before everything.
pub(crate) type Time = u32;

/// A time for each agent of each cluster, sorted by cluster. Absent ones are 0.
#[derive(Clone, Debug, Default)]
pub(crate) struct Times(SmallVec<[(u32, Rc<Vec<Time>>); 1]>);

/// Whether `a` is nowhere later than `b`.
fn is_covered(a: &[Time], b: &[Time]) -> bool {
    // No early exit, so that it vectorises.
    a.len() <= b.len() && a.iter().zip(b).fold(true, |all, (a, b)| all & (a <= b))
}

impl Times {
    #[inline]
    pub(crate) fn of_cluster(&self, cluster: u32) -> &[Time] {
        self.0.binary_search_by_key(&cluster, |entry| entry.0).map_or(&[], |index| &self.0[index].1)
    }

    #[inline]
    pub(crate) fn get(&self, cluster: u32, agent: Agent) -> Time {
        self.of_cluster(cluster).get(agent as usize).copied().unwrap_or(0)
    }

    /// The times of `count` agents from `first`, to be raised.
    pub(crate) fn edit(&mut self, cluster: u32, first: Agent, count: usize) -> &mut [Time] {
        let index = self.0.binary_search_by_key(&cluster, |entry| entry.0).unwrap_or_else(|index| {
            self.0.insert(index, (cluster, Rc::default()));
            index
        });
        let (times, end) = (Rc::make_mut(&mut self.0[index].1), first as usize + count);
        if times.len() < end {
            times.resize(end, 0);
        }
        &mut times[first as usize..end]
    }

    pub(crate) fn raise(&mut self, cluster: u32, agent: Agent, time: Time) {
        if self.get(cluster, agent) < time {
            self.edit(cluster, agent, 1)[0] = time;
        }
    }

    pub(crate) fn join(&mut self, other: &Self) {
        let mut index = 0;
        for (cluster, theirs) in &other.0 {
            index += self.0[index..].iter().take_while(|entry| entry.0 < *cluster).count();
            match self.0.get_mut(index) {
                Some((own, ours)) if own == cluster => join_times(ours, theirs),
                _ => self.0.insert(index, (*cluster, theirs.clone())),
            }
        }
    }

    fn shares_storage(&self, other: &Self) -> bool {
        self.0.len() == other.0.len() && self.0.iter().zip(&other.0).all(|(a, b)| Rc::ptr_eq(&a.1, &b.1))
    }
}

fn join_times(ours: &mut Rc<Vec<Time>>, theirs: &Rc<Vec<Time>>) {
    if Rc::ptr_eq(ours, theirs) {
        return;
    }
    if is_covered(ours, theirs) {
        *ours = theirs.clone();
    } else if !is_covered(theirs, ours) {
        let ours = Rc::make_mut(ours);
        ours.resize(ours.len().max(theirs.len()), 0);
        ours.iter_mut().zip(theirs.iter()).for_each(|(own, &time)| *own = time.max(*own));
    }
}

/// The fences that make ordinary writes visible in another proxy.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Proxy {
    AsyncShared,
    AsyncGlobal,
    /// A tensor map needs the one and then the other.
    ReleasedMaps,
    AcquiredMaps,
}

/// What happens before some point.
#[derive(Clone, Debug, Default)]
pub(crate) struct Clock {
    pub known: Times,
    /// For each [`Proxy`], the part of `known` that has such a fence on its way here. Most kernels have none.
    fenced: Option<Rc<[Times; 4]>>,
    /// Whether a `griddepcontrol.wait` lies on the way here.
    pub follows_prerequisites: bool,
}

/// Whether both are absent or the same allocation.
pub(super) fn is_same<T>(a: &Option<Rc<T>>, b: &Option<Rc<T>>) -> bool {
    a.as_ref().map(Rc::as_ptr) == b.as_ref().map(Rc::as_ptr)
}

impl Clock {
    pub(crate) fn fenced(&self, proxy: Proxy) -> Option<&Times> {
        self.fenced.as_ref().map(|fenced| &fenced[proxy as usize])
    }

    pub(crate) fn add_fenced(&mut self, proxy: Proxy, times: &Times) {
        Rc::make_mut(self.fenced.get_or_insert_default())[proxy as usize].join(times);
    }

    pub(crate) fn join(&mut self, other: &Self) {
        self.known.join(&other.known);
        self.follows_prerequisites |= other.follows_prerequisites;
        let Some(theirs) = other.fenced.as_ref().filter(|_| !is_same(&self.fenced, &other.fenced)) else {
            return;
        };
        let ours = Rc::make_mut(self.fenced.get_or_insert_default());
        ours.iter_mut().zip(theirs.iter()).for_each(|(ours, theirs)| ours.join(theirs));
        if ours.iter().zip(theirs.iter()).all(|(ours, theirs)| ours.shares_storage(theirs)) {
            self.fenced = Some(theirs.clone());
        }
    }

    /// A cheap test that implies equality.
    pub(crate) fn shares_storage(&self, other: &Self) -> bool {
        self.known.shares_storage(&other.known)
            && is_same(&self.fenced, &other.fenced)
            && self.follows_prerequisites == other.follows_prerequisites
    }
}
