//! Recursion, and calls through pointers.

use cute_vgpu::{Error, FaultKind, Target};

use crate::support::{Rig, fault_of, line, module, passed, strict};

/// `triangle(n)` is `n + triangle(n - 1)`. It keeps `n` in local memory across the call.
const FUNCTIONS: &str = "
    .func (.param .b32 result) triangle(.param .b32 n) {
        .local .b32 kept; .reg .b32 x, y; .reg .pred done;
        ld.param.b32 x, [n]; st.local.b32 [kept], x; st.param.b32 [result], 0;
        setp.eq.u32 done, x, 0; @done ret;
        .param .b32 less; .param .b32 inner;
        sub.u32 x, x, 1; st.param.b32 [less], x; call (inner), triangle, (less);
        ld.param.b32 y, [inner]; ld.local.b32 x, [kept]; add.u32 y, y, x; st.param.b32 [result], y;
    }
    .func (.param .b32 result) seven(.param .b32 n) { st.param.b32 [result], 7; }
    .global .u64 table[3] = {triangle, seven, 0};";

/// Each thread calls the table's entry number `entry` with `argument`.
fn call(entry: &str, argument: &str) -> Result<Vec<u32>, Error> {
    let body = format!(
        "and.b32 r1, t, 1; mov.u32 r0, {entry}; mov.u64 d0, table; mad.wide.u32 d0, r0, 8, d0; ld.global.u64 d0, [d0];
        .param .b32 n; .param .b32 result; signature: .callprototype (.param .b32 _) _ (.param .b32 _);
        st.param.b32 [n], {argument}; call (result), d0, (n), signature;
        ld.param.b32 r0, [result]; st.global.u32 [my_out], r0;"
    );
    let rig = Rig::new(strict());
    rig.launch_module(rig.stream, &module(Target::Sm90a, FUNCTIONS, &body), line(1, 64))?;
    Ok(rig.results(64))
}

#[test]
fn lanes_call_different_functions_and_recurse_to_different_depths() {
    let expected: Vec<u32> = (0..64).map(|t| if t % 2 == 0 { t * (t + 1) / 2 } else { 7 }).collect();
    assert_eq!(passed(call("r1", "t")), expected);
}

#[test]
fn the_stack_holds_128_recursive_calls() {
    assert_eq!(passed(call("0", "128"))[0], 128 * 129 / 2);
    assert!(fault_of(call("0", "129")).summary.contains("stack overflows"));
}

#[test]
fn a_null_function_pointer_is_a_fault() {
    let fault = fault_of(call("2", "0"));
    assert!(fault.kind == FaultKind::IllegalInstruction && fault.summary.contains("pointer"), "{fault}");
}
