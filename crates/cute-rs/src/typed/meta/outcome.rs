//! The result of a step of the algebra: a tree, and a verdict on it.
//!
//! A step never fails to compile. It computes some tree whatever its inputs, and records in the verdict whether
//! that tree can be trusted. Only the public operation looks at the verdict, so the compiler reports one error, at
//! the user's call, however deep the cause.

use super::{Bit, Cons, False, IfVerdict, Map, Modes, Tree, True};
use core::marker::PhantomData;
use typenum::U0;

/// [`Lawful`], [`Undecided`] or [`Broken`].
pub trait Verdict {
    /// Whether this is [`Lawful`].
    type IsLawful: Bit;
    /// See [`Both`].
    type And<Other: Verdict>: Verdict;
}

/// The result obeys the operation's law.
#[derive(Debug)]
pub struct Lawful;

/// A run-time integer decides the result's structure, so the value form must compute it.
#[derive(Debug)]
pub struct Undecided;

/// `Rule` does not hold. Its message shows the unsigned numbers `A` and `B`.
#[derive(Debug)]
pub struct Broken<Rule, A, B>(PhantomData<(Rule, A, B)>);

impl Verdict for Lawful {
    type IsLawful = True;
    type And<Other: Verdict> = Other;
}

impl Verdict for Undecided {
    type IsLawful = False;
    type And<Other: Verdict> = Self;
}

impl<Rule, A, B> Verdict for Broken<Rule, A, B> {
    type IsLawful = False;
    type And<Other: Verdict> = Self;
}

/// [`Lawful`] if `Condition` is true, and otherwise [`Broken`].
pub type Require<Condition, Rule, A = U0, B = U0> = IfVerdict<Condition, Lawful, Broken<Rule, A, B>>;
/// [`Lawful`] if `Condition` is true, and otherwise [`Undecided`].
pub type DecidedIf<Condition> = IfVerdict<Condition, Lawful, Undecided>;
/// The first verdict that is not [`Lawful`], if there is one.
pub type Both<A, B> = <A as Verdict>::And<B>;

/// A tree and a verdict.
///
/// A struct that implements this trait is a function call not yet made: the compiler does the work only when it
/// is asked for one of the two types. So `IfOutcome` pays for the chosen branch alone.
pub trait Outcome {
    /// The result, which means nothing unless the verdict is [`Lawful`].
    type Tree: Tree;
    /// Whether the result can be trusted.
    type Verdict: Verdict;
}

/// The tree of the outcome `O`.
pub type TreeOf<O> = <O as Outcome>::Tree;
/// The verdict of the outcome `O`.
pub type VerdictOf<O> = <O as Outcome>::Verdict;

/// The tree `T` with the verdict `V`.
#[derive(Debug)]
pub struct Checked<T, V>(PhantomData<(T, V)>);

impl<T: Tree, V: Verdict> Outcome for Checked<T, V> {
    type Tree = T;
    type Verdict = V;
}

/// The tree `T`, which needs no check.
pub type Done<T> = Checked<T, Lawful>;

/// The outcome `O`, provided that the verdict `V` is [`Lawful`].
#[derive(Debug)]
pub struct Given<V, O>(PhantomData<(V, O)>);

impl<V: Verdict, O: Outcome> Outcome for Given<V, O> {
    type Tree = O::Tree;
    type Verdict = Both<V, O::Verdict>;
}

/// The outcome `O`, if the verdict `V` is [`Lawful`] too. It differs from [`Given`] in which failure is reported.
#[derive(Debug)]
pub struct Provided<O, V>(PhantomData<(O, V)>);

impl<O: Outcome, V: Verdict> Outcome for Provided<O, V> {
    type Tree = O::Tree;
    type Verdict = Both<O::Verdict, V>;
}

/// The list of `Head`'s tree and the items of `Tail`'s, with both their verdicts.
#[derive(Debug)]
pub struct Joined<Head, Tail>(PhantomData<(Head, Tail)>);

impl<Head: Outcome, Tail: Outcome> Outcome for Joined<Head, Tail> {
    type Tree = Cons<Head::Tree, Modes<Tail::Tree>>;
    type Verdict = Both<Head::Verdict, Tail::Verdict>;
}

/// The outcome of `F` on the tree of the outcome `O`, with both verdicts. This is `let tree = O?; F(tree)`.
///
/// The compiler pays for each mention of a computed type, so a tree that is needed several times should come this way.
#[derive(Debug)]
pub struct Then<O, F>(PhantomData<(O, F)>);

impl<O: Outcome, F: Map> Outcome for Then<O, F> {
    type Tree = TreeOf<Applied<F, O::Tree>>;
    type Verdict = Both<O::Verdict, VerdictOf<Applied<F, O::Tree>>>;
}

/// The outcome of `F` on the tree `T`, which the compiler leaves alone until it knows `T`.
///
/// While it checks generic code, the compiler expands every call that it can. With unknown conditions both arms of
/// each `If` stay, and the types double at each step. A call made this way stops that.
#[derive(Debug)]
pub struct Applied<F, T>(PhantomData<(F, T)>);

type Deferred<F, T> = <<T as Tree>::HasStaticShape as Bit>::Apply<F, T>;

impl<F: Map, T: Tree> Outcome for Applied<F, T> {
    type Tree = TreeOf<Deferred<F, T>>;
    type Verdict = VerdictOf<Deferred<F, T>>;
}
