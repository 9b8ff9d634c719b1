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

/// What happens before some point.
#[derive(Clone, Debug, Default)]
pub(crate) struct Clock {
    pub known: Times,
    /// The part of `known` that has a proxy fence on its way here, for shared and for global memory.
    pub fenced_shared: Times,
    pub fenced_global: Times,
    /// Whether a `griddepcontrol.wait` does.
    pub follows_prerequisites: bool,
}

impl Clock {
    pub(crate) fn join(&mut self, other: &Self) {
        self.known.join(&other.known);
        self.fenced_shared.join(&other.fenced_shared);
        self.fenced_global.join(&other.fenced_global);
        self.follows_prerequisites |= other.follows_prerequisites;
    }

    /// A cheap test that implies equality.
    pub(crate) fn shares_storage(&self, other: &Self) -> bool {
        self.known.shares_storage(&other.known)
            && self.fenced_shared.shares_storage(&other.fenced_shared)
            && self.fenced_global.shares_storage(&other.fenced_global)
            && self.follows_prerequisites == other.follows_prerequisites
    }
}
