//! Random programs with guards, divergent branches and loops, against a model that runs one thread at a time.
//! They exercise what no single instruction does: reconvergence, and registers that share storage.

use proptest::prelude::*;

use crate::support::{Rig, line, passed, strict};

const THREADS: u32 = 40;
const ROUNDS: u32 = 3;

/// Statement `n` writes register `n`, and reads two earlier ones or the running sum.
#[derive(Clone, Copy, Debug)]
enum Statement {
    Compute,
    /// Writes in the first round only, so that the value has to survive the loop.
    Keep,
    /// Also adds the result to the sum, in the threads where this bit of it is set, by a branch.
    Branch(u32),
}

type Program = Vec<(Statement, [prop::sample::Index; 2])>;

/// The register that an operand of statement `n` names; `n` itself stands for the sum.
fn operand(index: prop::sample::Index, n: usize) -> usize {
    n - index.index(n.min(6) + 1)
}

fn to_ptx(program: &Program) -> String {
    let mut ptx =
        ".reg .b32 sum, round; mov.u32 sum, t; mov.u32 round, 0; again: setp.eq.u32 p0, round, 0;".to_owned();
    for (n, (statement, operands)) in program.iter().enumerate() {
        let [a, b] = operands
            .map(|index| operand(index, n))
            .map(|at| if at == n { "sum".to_owned() } else { format!("r{at}") });
        let compute = format!("mad.lo.u32 r{n}, {a}, {}, {b};", 2 * n + 3);
        ptx += &match statement {
            Statement::Compute => compute,
            Statement::Keep => format!("@p0 {compute}"),
            Statement::Branch(bit) => {
                let test = format!("and.b32 r{0}, r{n}, {1}; setp.eq.u32 p1, r{0}, 0;", 100 + n, 1 << bit);
                format!("{compute} {test} @p1 bra skip{n}; add.u32 sum, sum, r{n}; skip{n}:")
            }
        };
    }
    format!(
        "{ptx} add.u32 round, round, 1; rem.u32 r199, t, {ROUNDS}; setp.le.u32 p2, round, r199; @p2 bra again; st.global.u32 [my_out], sum;"
    )
}

fn model(program: &Program, thread: u32) -> u32 {
    let (mut sum, mut registers) = (thread, vec![0u32; program.len()]);
    for round in 0..=thread % ROUNDS {
        for (n, &(statement, operands)) in program.iter().enumerate() {
            let [a, b] =
                operands.map(|index| operand(index, n)).map(|at| if at == n { sum } else { registers[at] });
            if round == 0 || !matches!(statement, Statement::Keep) {
                registers[n] = a.wrapping_mul(2 * n as u32 + 3).wrapping_add(b);
            }
            if matches!(statement, Statement::Branch(bit) if registers[n] >> bit & 1 == 1) {
                sum = sum.wrapping_add(registers[n]);
            }
        }
    }
    sum
}

fn statement() -> impl Strategy<Value = Statement> {
    prop_oneof![4 => Just(Statement::Compute), 1 => Just(Statement::Keep), 1 => (0..4u32).prop_map(Statement::Branch)]
}

proptest! {
    #[test]
    fn a_warp_computes_what_its_threads_would_alone(program in prop::collection::vec((statement(), any::<[prop::sample::Index; 2]>()), 1..60)) {
        let rig = Rig::new(strict());
        passed(rig.launch(&to_ptx(&program), line(1, THREADS)));
        prop_assert_eq!(rig.results(THREADS as usize), (0..THREADS).map(|thread| model(&program, thread)).collect::<Vec<_>>());
    }
}
