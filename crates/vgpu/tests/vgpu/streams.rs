//! Streams, events and dependent launch as ordering edges.

use cute_vgpu::{Error, FaultKind, LaunchReport, Stream, Target};

use crate::support::{Rig, fault_of, line, module, passed, strict};

const WRITE: &str = "st.global.u32 [my_out], i;";
const READ: &str = "ld.global.u32 r0, [my_out];";

fn launch(rig: &Rig, stream: Stream, body: &str) -> Result<LaunchReport, Error> {
    rig.launch_module(stream, &module(Target::Sm90a, "", body), line(2, 32))
}

#[test]
fn unordered_launches_race_only_where_they_conflict() {
    for (earlier, later, conflicts) in [
        (WRITE, READ, true),
        (READ, WRITE, true),
        (WRITE, WRITE, true),
        (READ, READ, false),
        (WRITE, "st.global.u32 [my_out+256], i;", false),
    ] {
        let rig = Rig::new(strict());
        passed(launch(&rig, rig.stream, earlier));
        let outcome = launch(&rig, rig.device.create_stream(), later);
        assert_eq!(outcome.is_err(), conflicts, "{earlier} then {later}");
        if conflicts {
            let fault = fault_of(outcome);
            assert!(
                fault.kind == FaultKind::Race && fault.sites[1].action.starts_with("`test`, operation 3"),
                "{fault}"
            );
        }
    }
}

#[test]
fn events_and_the_host_order_streams() {
    let orderings: [fn(&Rig, Stream); 5] = [
        |rig, other| rig.device.wait_event(other, &rig.device.record_event(rig.stream)),
        |rig, _| rig.device.synchronize_event(&rig.device.record_event(rig.stream)),
        |rig, _| rig.device.synchronize_stream(rig.stream),
        |rig, _| rig.device.synchronize(),
        |rig, _| drop(rig.results(1)),
    ];
    for order in orderings {
        let rig = Rig::new(strict());
        let (other, too_early) = (rig.device.create_stream(), rig.device.record_event(rig.stream));
        passed(launch(&rig, rig.stream, WRITE));
        rig.device.wait_event(other, &too_early);
        fault_of(launch(&rig, other, READ));
        order(&rig, other);
        passed(launch(&rig, other, READ));
    }
}

#[test]
fn copies_and_frees_race_like_launches() {
    let rig = Rig::new(strict());
    let other = rig.device.create_stream();
    passed(launch(&rig, rig.stream, WRITE));
    for outcome in [
        rig.device.download(other, rig.output, &mut [0; 4]),
        rig.device.upload(other, rig.output, &[0; 4]),
        rig.device.copy(other, rig.input, rig.output, 4),
        rig.device.free(other, rig.output),
    ] {
        assert_eq!(fault_of(outcome).kind, FaultKind::Race);
    }
}

#[test]
fn a_dependent_launch_must_wait_before_it_touches_its_prerequisites_memory() {
    let rig = Rig::new(strict());
    let dependent = |body: &str| rig.launch(body, line(2, 32).dependent(true));
    passed(rig.launch(WRITE, line(2, 32)));
    assert!(fault_of(dependent(READ)).help.unwrap().contains("griddepcontrol.wait"));
    fault_of(dependent(&format!("@first griddepcontrol.wait; {READ}")));
    passed(dependent(&format!("ld.global.u32 r0, [my_in]; @first griddepcontrol.wait; bar.sync 0; {READ}")));
}

#[test]
fn an_early_trigger_lets_a_dependent_overlap_the_launch_before_last() {
    for (middle, is_ordered) in [
        ("griddepcontrol.wait; griddepcontrol.launch_dependents;", true),
        ("griddepcontrol.launch_dependents; griddepcontrol.wait;", false),
    ] {
        let rig = Rig::new(strict());
        passed(rig.launch(WRITE, line(2, 32)));
        passed(rig.launch(middle, line(2, 32).dependent(true)));
        assert_eq!(rig.launch(READ, line(2, 32).dependent(true)).is_ok(), is_ordered, "{middle}");
    }
}

#[test]
fn threads_can_share_a_device() {
    let rig = Rig::new(strict());
    std::thread::scope(|scope| {
        for part in 0..4 {
            let rig = &rig;
            scope.spawn(move || {
                passed(launch(
                    rig,
                    rig.device.create_stream(),
                    &format!("st.global.u32 [my_out+{}], {part};", 256 * part),
                ))
            });
        }
    });
    rig.device.synchronize();
    assert_eq!(rig.results(256), (0..256).map(|word| word / 64).collect::<Vec<_>>());
}
