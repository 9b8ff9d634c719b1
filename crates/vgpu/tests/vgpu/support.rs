//! A rig that wraps a few lines of PTX in a kernel and runs it.

use cute_vgpu::{
    Checks, Device, Error, Fault, FaultKind, LaunchConfig, LaunchReport, Options, Stream, Target,
};

/// The size of the `in` and `out` buffers, in words.
pub(crate) const WORDS: usize = 4096;

/// A module with one kernel, `test(in, out)`. Before `body` runs:
///
/// - `t` is `%tid.x`, `block` is `%ctaid.x`, and `i` is the thread's index in the grid;
/// - `in` and `out` are the buffers, and `my_in` and `my_out` their `i`-th words;
/// - `smem` is 16 KiB of shared memory, `base` its address and `mine` that of its `t`-th word;
/// - `first` holds in thread 0 of each block.
pub(crate) fn module(target: Target, declarations: &str, body: &str) -> String {
    format!(
        ".version 8.7\n.target {target}\n.address_size 64\n{declarations}
        .visible .entry test(.param .u64 in_param, .param .u64 out_param) {{
            .reg .b16 h<8>; .reg .b32 r<200>, t, block, i, base, mine; .reg .b64 d<40>, in, out, my_in, my_out; .reg .pred p<8>, first;
            .shared .align 1024 .b8 smem[16384];
            ld.param.u64 in, [in_param]; ld.param.u64 out, [out_param];
            mov.u32 t, %tid.x; mov.u32 block, %ctaid.x; mov.u32 i, %ntid.x; mad.lo.u32 i, i, block, t; setp.eq.u32 first, t, 0;
            mad.wide.u32 my_in, i, 4, in; mad.wide.u32 my_out, i, 4, out; mov.u32 base, smem; mad.lo.u32 mine, t, 4, base;
            {body}
        }}"
    )
}

pub(crate) fn bytes_of(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

pub(crate) fn line(blocks: u32, threads: u32) -> LaunchConfig {
    LaunchConfig::new([blocks, 1, 1], [threads, 1, 1])
}

pub(crate) fn strict() -> Options {
    Options::new(Target::Sm90a).checks(Checks::Strict)
}

/// A device whose `in` holds 0, 1, 2, … and whose `out` holds zeros.
pub(crate) struct Rig {
    pub device: Device,
    pub stream: Stream,
    pub input: u64,
    pub output: u64,
}

impl Rig {
    pub(crate) fn new(options: Options) -> Self {
        let device = Device::new(options);
        let [input, output] = ["in", "out"].map(|name| device.allocate(name, 4 * WORDS as u64).unwrap());
        let rig = Self { stream: device.create_stream(), device, input, output };
        rig.upload(&(0..WORDS as u32).collect::<Vec<_>>());
        rig.device.fill(rig.stream, output, 4 * WORDS as u64, &[0]).unwrap();
        rig.device.synchronize();
        rig
    }

    pub(crate) fn upload(&self, words: &[u32]) {
        self.device.upload(self.stream, self.input, &bytes_of(words)).unwrap();
    }

    pub(crate) fn launch_module(
        &self,
        stream: Stream,
        ptx: &str,
        config: LaunchConfig,
    ) -> Result<LaunchReport, Error> {
        let kernel = self.device.load(ptx)?.kernel("test")?;
        self.device.launch(stream, &kernel, &config, &[&self.input.to_le_bytes(), &self.output.to_le_bytes()])
    }

    pub(crate) fn launch(&self, body: &str, config: LaunchConfig) -> Result<LaunchReport, Error> {
        self.launch_module(self.stream, &module(self.device.target(), "", body), config)
    }

    pub(crate) fn results(&self, words: usize) -> Vec<u32> {
        let mut bytes = vec![0; 4 * words];
        self.device.download(self.stream, self.output, &mut bytes).unwrap();
        bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
    }
}

#[track_caller]
pub(crate) fn passed<T>(outcome: Result<T, Error>) -> T {
    match outcome {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

#[track_caller]
pub(crate) fn fault_of<T>(outcome: Result<T, Error>) -> Fault {
    match outcome {
        Err(Error::Fault(fault)) => *fault,
        Err(error) => panic!("not a fault: {error}"),
        Ok(_) => panic!("no fault was reported"),
    }
}

/// The first `words` of `out` after a run in strict mode, which several schedules must agree on.
#[track_caller]
pub(crate) fn run(body: &str, config: LaunchConfig, words: usize) -> Vec<u32> {
    run_on(Target::Sm90a, body, config, words)
}

#[track_caller]
pub(crate) fn run_on(target: Target, body: &str, config: LaunchConfig, words: usize) -> Vec<u32> {
    let (mut results, strict) = (Vec::new(), || Options::new(target).checks(Checks::Strict));
    for options in [strict(), strict().seed(1), strict().seed(2), strict().checks(Checks::Off)] {
        let rig = Rig::new(options);
        passed(rig.launch(body, config));
        results.push(rig.results(words));
    }
    assert!(results.iter().all(|result| *result == results[0]), "schedules disagree: {results:?}");
    results.swap_remove(0)
}

/// The fault of a run in strict mode, which must be of this kind under several schedules.
#[track_caller]
pub(crate) fn fault(body: &str, config: LaunchConfig, kind: FaultKind) -> Fault {
    fault_on(Target::Sm90a, body, config, kind)
}

#[track_caller]
pub(crate) fn fault_on(target: Target, body: &str, config: LaunchConfig, kind: FaultKind) -> Fault {
    let (mut faults, strict) = (Vec::new(), || Options::new(target).checks(Checks::Strict));
    for seed in 0..4 {
        let fault = fault_of(Rig::new(strict().seed(seed)).launch(body, config));
        assert_eq!(fault.kind, kind, "seed {seed}: {fault}");
        faults.push(fault);
    }
    faults.swap_remove(0)
}

/// `text` with one piece replaced, which must be there.
#[track_caller]
pub(crate) fn edited(text: &str, old: &str, new: &str) -> String {
    assert!(text.contains(old), "`{old}` is not in the kernel");
    text.replacen(old, new, 1)
}
