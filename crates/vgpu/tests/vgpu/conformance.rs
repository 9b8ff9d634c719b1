//! Kernels compiled by nvcc and Triton, from `foreign-ptx` in `$CUTE_CONFORMANCE_DIR`.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use cute_vgpu::{
    Checks, Device, ElementType, Error, FaultKind, LaunchConfig, Options, Swizzle, Target, TensorMap,
};
use safetensors::{Dtype, SafeTensors};
use serde_json::Value;

fn folder() -> PathBuf {
    PathBuf::from(std::env::var_os("CUTE_CONFORMANCE_DIR").expect("CUTE_CONFORMANCE_DIR is not set"))
        .join("foreign-ptx")
}

fn numbers(list: &Value) -> Vec<u64> {
    list.as_array().unwrap().iter().map(|number| number.as_u64().unwrap()).collect()
}

fn extents(list: &Value) -> Vec<u32> {
    numbers(list).into_iter().map(|number| number as u32).collect()
}

fn argument(value: &Value, tensors: &SafeTensors<'_>, addresses: &BTreeMap<String, u64>) -> Vec<u8> {
    let (kind, value) = value.as_object().unwrap().iter().next().unwrap();
    match kind.as_str() {
        "buffer" => addresses[value.as_str().unwrap()].to_le_bytes().into(),
        "u32" => (value.as_u64().unwrap() as u32).to_le_bytes().into(),
        "u64" => value.as_u64().unwrap().to_le_bytes().into(),
        "f32" => (value.as_f64().unwrap() as f32).to_le_bytes().into(),
        _ => {
            let name = value["buffer"].as_str().unwrap();
            let element = match tensors.tensor(name).unwrap().dtype() {
                Dtype::F32 => ElementType::F32,
                Dtype::F16 => ElementType::F16,
                Dtype::BF16 => ElementType::Bf16,
                _ => ElementType::U8,
            };
            let swizzle = Swizzle::from_bytes(value["swizzle_bytes"].as_u64().unwrap() as u32).unwrap();
            let (dims, strides) = (numbers(&value["dims"]), numbers(&value["strides_bytes"]));
            TensorMap::new(element, addresses[name], &dims, &strides, &extents(&value["box"]))
                .swizzle(swizzle)
                .encode()
                .unwrap()
                .into()
        }
    }
}

/// Runs a launch file, and returns its buffers.
fn run(path: &Path, configure: impl Fn(Options) -> Options) -> Result<BTreeMap<String, Vec<u8>>, Error> {
    let launch: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    let ptx = fs::read_to_string(folder().join(launch["ptx"].as_str().unwrap())).unwrap();
    let file = fs::read(folder().join(launch["tensors"].as_str().unwrap())).unwrap();
    let tensors = SafeTensors::deserialize(&file).unwrap();

    let device = Device::new(configure(Options::new(Target::for_ptx(&ptx)?)));
    let (stream, mut addresses) = (device.create_stream(), BTreeMap::new());
    for (name, tensor) in tensors.iter() {
        addresses.insert(name.to_owned(), device.allocate(name, tensor.data().len() as u64)?);
        device.upload(stream, addresses[name], tensor.data())?;
    }
    let arguments: Vec<_> = launch["args"]
        .as_array()
        .unwrap()
        .iter()
        .map(|value| argument(value, &tensors, &addresses))
        .collect();
    let [grid, block] = ["grid", "block"].map(|key| extents(&launch[key]).try_into().unwrap());
    let config = LaunchConfig::new(grid, block).shared_bytes(launch["shared_bytes"].as_u64().unwrap() as u32);
    let kernel = device.load(&ptx)?.kernel(launch["entry"].as_str().unwrap())?;
    device.launch(stream, &kernel, &config, &arguments.iter().map(Vec::as_slice).collect::<Vec<_>>())?;

    let mut buffers = BTreeMap::new();
    for (name, tensor) in tensors.iter() {
        device.download(
            stream,
            addresses[name],
            buffers.entry(name.to_owned()).or_insert(vec![0; tensor.data().len()]),
        )?;
    }
    Ok(buffers)
}

#[test]
#[ignore = "needs CUTE_CONFORMANCE_DIR"]
fn sound_kernels_give_their_expected_results() {
    let mut count = 0;
    for entry in fs::read_dir(folder()).unwrap() {
        let file_name = entry.unwrap().file_name().into_string().unwrap();
        let is_modelled =
            |name: &&str| ["sm80", "sm89", "sm90"].iter().any(|target| name.starts_with(target));
        let Some(name) = file_name.strip_suffix(".expected.safetensors").filter(is_modelled) else {
            continue;
        };
        let expected = fs::read(folder().join(&file_name)).unwrap();
        for (checks, seed, sm_count) in
            [(Checks::On, 0, 100), (Checks::On, 1, 2), (Checks::On, 2, 100), (Checks::Off, 0, 100)]
        {
            let outcome = run(&folder().join(format!("{name}.json")), |options| {
                options.checks(checks).seed(seed).sm_count(sm_count)
            });
            let buffers = outcome.unwrap_or_else(|error| panic!("{name}, seed {seed}: {error}"));
            for (buffer, tensor) in SafeTensors::deserialize(&expected).unwrap().iter() {
                assert!(buffers[buffer] == tensor.data(), "{name}, seed {seed}: `{buffer}` differs");
            }
        }
        count += 1;
    }
    assert!(count >= 12, "only {count} kernels were found");
}

#[test]
#[ignore = "needs CUTE_CONFORMANCE_DIR"]
fn faulty_kernels_are_reported_with_their_kind() {
    for (name, kind, word) in [
        ("missing_barrier", FaultKind::Race, "race"),
        ("missing_async_wait", FaultKind::Race, "race"),
        ("off_by_one", FaultKind::OutOfBounds, "out-of-bounds"),
        ("unwritten_shared", FaultKind::Uninitialised, "uninitialised"),
        ("barriers_never_meet", FaultKind::Deadlock, "deadlock"),
    ] {
        for seed in 0..4 {
            let outcome = run(&folder().join(format!("sm80_bad_{name}.json")), |options| options.seed(seed));
            let Err(Error::Fault(fault)) = outcome else { panic!("{name}, seed {seed}: no fault") };
            assert_eq!(fault.kind, kind, "{name}, seed {seed}: {fault}");
            assert!(fault.to_string().starts_with(word), "{fault}");
        }
    }
}
