//! A time for every agent of a launch, stored so that copying and joining cost only as much as two of them differ.

use std::rc::Rc;

use super::{Agent, Time};

/// The times of one cluster's agents. Those past the end are 0.
type Row = Rc<Vec<Time>>;

const DIGIT_BITS: u32 = 4;
const FANOUT: usize = 1 << DIGIT_BITS;

/// A radix tree over cluster indices, whose versions share their unchanged branches.
type Tree = Option<Rc<Node>>;

#[derive(Clone, Debug)]
enum Node {
    Branch([Tree; FANOUT]),
    Leaf(Row),
}

fn digits(cluster: u32) -> impl DoubleEndedIterator<Item = usize> {
    (0..u32::BITS / DIGIT_BITS).rev().map(move |place| (cluster >> (place * DIGIT_BITS)) as usize % FANOUT)
}

fn find(tree: &Tree, cluster: u32) -> Option<&Row> {
    let leaf = digits(cluster).try_fold(tree.as_deref()?, |node, digit| match node {
        Node::Branch(children) => children[digit].as_deref(),
        Node::Leaf(_) => None,
    });
    if let Node::Leaf(row) = leaf? { Some(row) } else { None }
}

fn singleton(cluster: u32, row: &Row) -> Tree {
    let wrap = |child, digit: usize| {
        let mut children: [Tree; FANOUT] = Default::default();
        children[digit] = Some(child);
        Rc::new(Node::Branch(children))
    };
    Some(digits(cluster).rev().fold(Rc::new(Node::Leaf(row.clone())), wrap))
}

/// Whether both are absent or the same allocation.
pub(super) fn is_same<T>(a: &Option<Rc<T>>, b: &Option<Rc<T>>) -> bool {
    a.as_ref().map(Rc::as_ptr) == b.as_ref().map(Rc::as_ptr)
}

fn join_trees(ours: &mut Tree, theirs: &Tree) {
    let Some(their_node) = theirs.as_deref().filter(|_| !is_same(ours, theirs)) else { return };
    let is_now_theirs = match (ours.as_mut().map(Rc::make_mut), their_node) {
        (Some(Node::Branch(ours)), Node::Branch(theirs)) => {
            ours.iter_mut().zip(theirs).for_each(|(ours, theirs)| join_trees(ours, theirs));
            ours.iter().zip(theirs).all(|(ours, theirs)| is_same(ours, theirs))
        }
        (Some(Node::Leaf(ours)), Node::Leaf(theirs)) => {
            join_rows(ours, theirs);
            Rc::ptr_eq(ours, theirs)
        }
        _ => true,
    };
    if is_now_theirs {
        ours.clone_from(theirs);
    }
}

/// Whether `a` is nowhere later than `b`.
fn is_covered(a: &[Time], b: &[Time]) -> bool {
    // No early exit, so that it vectorises.
    a.len() <= b.len() && a.iter().zip(b).fold(true, |all, (a, b)| all & (a <= b))
}

fn join_rows(ours: &mut Row, theirs: &Row) {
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

#[derive(Clone, Debug, Default)]
pub(crate) struct Times {
    /// The cluster edited last, which is the only one unless clusters communicate. It covers its row in `others`.
    home: Option<(u32, Row)>,
    others: Tree,
}

impl Times {
    #[inline]
    fn row(&self, cluster: u32) -> Option<&Row> {
        match &self.home {
            Some((home, row)) if *home == cluster => Some(row),
            _ => find(&self.others, cluster),
        }
    }

    #[inline]
    pub(crate) fn of_cluster(&self, cluster: u32) -> &[Time] {
        self.row(cluster).map_or(&[], |row| row)
    }

    #[inline]
    pub(crate) fn get(&self, cluster: u32, agent: Agent) -> Time {
        self.of_cluster(cluster).get(agent as usize).copied().unwrap_or(0)
    }

    /// The times of `count` agents from `first`, to be raised.
    pub(crate) fn edit(&mut self, cluster: u32, first: Agent, count: usize) -> &mut [Time] {
        if let Some((old, row)) = self.home.take_if(|(home, _)| *home != cluster) {
            join_trees(&mut self.others, &singleton(old, &row));
        }
        let (_, row) = self
            .home
            .get_or_insert_with(|| (cluster, find(&self.others, cluster).cloned().unwrap_or_default()));
        let (times, end) = (Rc::make_mut(row), first as usize + count);
        times.resize(times.len().max(end), 0);
        &mut times[first as usize..end]
    }

    pub(crate) fn raise(&mut self, cluster: u32, agent: Agent, time: Time) {
        if self.get(cluster, agent) < time {
            self.edit(cluster, agent, 1)[0] = time;
        }
    }

    pub(crate) fn join(&mut self, other: &Self) {
        // Without a home there are no others either.
        let Some((home, row)) = &mut self.home else { return self.clone_from(other) };
        if let Some(theirs) = other.row(*home) {
            join_rows(row, theirs);
        }
        join_trees(&mut self.others, &other.others);
        if let Some((cluster, theirs)) = other.home.as_ref().filter(|(cluster, _)| cluster != home) {
            join_trees(&mut self.others, &singleton(*cluster, theirs));
        }
    }

    /// A cheap test that implies equality.
    pub(super) fn shares_storage(&self, other: &Self) -> bool {
        let home = |times: &Self| times.home.as_ref().map(|(_, row)| Rc::as_ptr(row));
        home(self) == home(other) && is_same(&self.others, &other.others)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const CLUSTERS: [u32; 4] = [0, 1, 17, u32::MAX];

    proptest! {
        #[test]
        fn agrees_with_plain_arrays(steps in prop::collection::vec((0..4usize, 0..8usize, 0..4usize, 0..3u32, 1..20u32), 0..60)) {
            let (mut all, mut models) = (vec![Times::default(); 4], [[[0; 3]; 4]; 4]);
            for (to, from, cluster, agent, time) in steps {
                if let Some(source) = all.get(from).cloned() {
                    all[to].join(&source);
                    models[to] = std::array::from_fn(|c| std::array::from_fn(|a| models[to][c][a].max(models[from][c][a])));
                } else {
                    all[to].raise(CLUSTERS[cluster], agent, time);
                    models[to][cluster][agent as usize] = time.max(models[to][cluster][agent as usize]);
                }
                for (times, model) in all.iter().zip(models) {
                    prop_assert_eq!(CLUSTERS.map(|cluster| [0, 1, 2].map(|agent| times.get(cluster, agent))), model);
                }
            }
        }
    }
}
