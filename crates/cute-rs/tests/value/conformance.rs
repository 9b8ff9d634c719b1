//! Agreement with results printed by C++ CuTe, read from `$CUTE_CONFORMANCE_DIR/cute-oracle`.

use std::path::PathBuf;
use std::str::FromStr;

use cute_rs::DType;
use cute_rs::expr::evaluate_lines;
use cute_rs::value::{
    CopyAtom, Layout, Major, MmaAtom, Operand, SharedLayout, SwizzleWidth, Tensor, TiledCopy, TiledMma,
    Tiler, Tuple,
};
use serde_json::Value as Json;

use crate::{answer, laws, layout};

fn oracle(file: &str) -> Vec<Json> {
    let folder =
        PathBuf::from(std::env::var_os("CUTE_CONFORMANCE_DIR").expect("CUTE_CONFORMANCE_DIR is not set"));
    let text = std::fs::read_to_string(folder.join("cute-oracle").join(file)).unwrap();
    let lines: Vec<Json> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(!lines.is_empty(), "{file} is empty");
    lines
}

#[track_caller]
fn text(field: &Json) -> &str {
    field.as_str().unwrap()
}

#[track_caller]
fn parsed<T: FromStr<Err: std::fmt::Debug>>(field: &Json) -> T {
    text(field).parse().unwrap()
}

fn call(line: &Json) -> String {
    let args: Vec<_> = line["args"].as_array().unwrap().iter().map(text).collect();
    format!("{}({})", text(&line["op"]), args.join(", "))
}

/// The printed layout with stride 0 in each mode of extent 1, where any stride is right.
fn canonical(layout: &Layout) -> String {
    let mut leaves =
        layout.leaves().into_iter().map(|leaf| if leaf.extent == 1 { 0 } else { leaf.stride.scale() });
    format!("{}:{}", layout.shape(), layout.shape().map(&mut |_| leaves.next().unwrap()))
}

#[track_caller]
fn assert_same(ours: &Layout, theirs: &Json) {
    assert_eq!(canonical(ours), canonical(&parsed(theirs)));
}

/// Checks our answer to a line for which CuTe has none, or a wrong one.
fn assert_lawful(line: &Json, result: &Layout) {
    let args = &line["args"];
    let first: Layout = parsed(&args[0]);
    match text(&line["op"]) {
        "composition" => laws::composition(&first, &parsed(&args[1]), result),
        "complement" => laws::complement(&first, args.get(1).map_or(first.cosize().unwrap(), parsed), result),
        "left_inverse" => laws::left_inverse(&first, result),
        "logical_divide" => laws::logical_divide(&first, &parsed(&args[1]), result),
        "logical_product" => laws::logical_product(&first, &parsed(&args[1]), result),
        "upcast" => laws::upcast(&first, parsed(&args[1]), result),
        "downcast" => laws::downcast(&first, parsed(&args[1]), result),
        _ => panic!("{} gave {result}, and its law is not checked here", call(line)),
    }
}

fn agrees(line: &Json, ours: &str) -> bool {
    let Some(theirs) = line["result"].as_str() else {
        let may_answer = matches!(text(&line["op"]), "left_inverse" | "upcast");
        if may_answer && !ours.starts_with("error: ") {
            assert_lawful(line, &layout(ours));
        }
        return may_answer || ours.starts_with("error: ");
    };
    let ours = match line.get("offset") {
        Some(offset) => {
            ours.strip_suffix(&format!(" + {}", offset.to_string().trim_matches('"'))).unwrap_or("no offset")
        }
        None => ours,
    };
    ours == theirs
        || theirs.contains(':')
            && ours.contains(':')
            && ours.parse().is_ok_and(|ours| canonical(&ours) == canonical(&layout(theirs)))
}

#[test]
#[ignore = "needs CUTE_CONFORMANCE_DIR"]
fn the_algebra_agrees_with_cute() {
    let lines = oracle("algebra.jsonl");
    let input: String = lines.iter().map(|line| call(line) + "\n").collect();
    let mut output = Vec::new();
    let tally = evaluate_lines(input.as_bytes(), &mut output).unwrap();
    let output = String::from_utf8(output).unwrap();
    assert_eq!((output.lines().count(), tally.malformed), (lines.len(), 0));

    let differing = lines.iter().zip(output.lines()).filter(|(line, ours)| !agrees(line, ours));
    let report: Vec<_> =
        differing.map(|(line, ours)| format!("{} is {}, not {ours}", call(line), line["result"])).collect();
    assert!(report.is_empty(), "{} of {} lines differ:\n{}", report.len(), lines.len(), report.join("\n"));
}

#[test]
#[ignore = "needs CUTE_CONFORMANCE_DIR"]
fn where_cute_breaks_a_law_ours_is_refused_or_lawful() {
    for line in oracle("cute-quirks.jsonl") {
        match cute_rs::expr::evaluate(&call(&line)) {
            Ok(result) => assert_lawful(&line, &layout(&result.to_string())),
            Err(error) => assert!(error.is_refusal(), "{}: {error}", call(&line)),
        }
    }
}

#[test]
#[ignore = "needs CUTE_CONFORMANCE_DIR"]
fn atoms_and_partitions_agree_with_cute() {
    for line in oracle("atoms.jsonl") {
        println!("{:.200}", line.to_string());
        match text(&line["kind"]) {
            "mma_atom" => check_mma_atom(&line),
            "copy_atom" => check_copy_atom(&line),
            "gmma_smem_atom" => check_shared_atom(&line),
            "tiled_copy" => check_tiled_copy(&line),
            "tiled_mma" => check_tiled_mma(&line),
            kind => panic!("unknown kind {kind}"),
        }
    }
}

const OPERANDS: [(Operand, &str); 3] = [(Operand::A, "a"), (Operand::B, "b"), (Operand::C, "c")];

/// The atom of a name such as `SM80_16x8x16_F32F16F16F32_TN`, whose types are those of D, A, B and C.
fn mma_atom(name: &str) -> MmaAtom {
    let parts: Vec<_> = name.split('_').collect();
    let shape: Vec<i64> = parts[1].split('x').map(|extent| extent.parse().unwrap()).collect();
    let (mut names, mut dtypes) = (parts[2].to_lowercase().replace('s', "i"), Vec::new());
    while !names.is_empty() {
        let dtype = DType::ALL.iter().find(|dtype| names.starts_with(dtype.name())).unwrap();
        names.drain(..dtype.name().len());
        dtypes.push(*dtype);
    }
    let dtypes = [dtypes[1], dtypes[2], dtypes[0]];
    match parts[3] {
        "SS" => MmaAtom::warpgroup(shape[1], dtypes),
        "RS" => MmaAtom::warpgroup_register_a(shape[1], dtypes),
        _ => MmaAtom::warp(shape.try_into().unwrap(), dtypes),
    }
    .unwrap()
}

/// The atom of a name such as `SM75_U16x8_LDSM_T`.
fn matrix_atom(name: &str, dtype: DType) -> CopyAtom {
    let parts: Vec<_> = name.split('_').collect();
    let (bits, count) = parts[1][1..].split_once('x').unwrap();
    let matrices = bits.parse::<i64>().unwrap() * count.parse::<i64>().unwrap() / 32;
    let constructor = if parts[2] == "LDSM" { CopyAtom::ldmatrix } else { CopyAtom::stmatrix };
    constructor(dtype, matrices, parts[3] == "T").unwrap()
}

fn element_type(line: &Json) -> DType {
    *DType::ALL.iter().find(|dtype| line["element_bits"] == dtype.bits()).unwrap()
}

fn check_mma_atom(line: &Json) {
    let atom = mma_atom(text(&line["name"]));
    assert_eq!(Tuple::from(atom.shape()), parsed(&line["shape_mnk"]));
    assert_same(&Layout::col_major(atom.threads()).unwrap(), &line["thr_id"]);
    for (operand, name) in OPERANDS {
        assert_same(atom.layout(operand), &line[format!("{name}_layout")]);
        assert_eq!(line[format!("{name}_bits")], atom.dtype(operand).bits());
    }
}

fn check_copy_atom(line: &Json) {
    let atom = matrix_atom(text(&line["name"]), DType::F16);
    assert_same(&Layout::col_major(atom.threads()).unwrap(), &line["thr_id"]);
    for (ours, side) in [(atom.src_layout(), "src"), (atom.dst_layout(), "dst"), (atom.ref_layout(), "ref")] {
        assert_same(ours, &line[format!("{side}_layout_16bit")]);
        assert_eq!(
            canonical(ours),
            canonical(&parsed::<Layout>(&line[format!("{side}_layout_bits")]).upcast(16).unwrap())
        );
    }
}

fn check_shared_atom(line: &Json) {
    let major = if line["major"] == "K" { Major::K } else { Major::MN };
    let row_bytes = text(&line["mode"]).strip_prefix("SW").map_or(16, |bytes| bytes.parse().unwrap());
    let width = SwizzleWidth::ALL.into_iter().find(|width| width.bytes() == row_bytes).unwrap();
    let atom = SharedLayout::atom(element_type(line), major, width);
    assert_eq!(atom.to_string(), text(&line["printed"]));
    assert_eq!(answer(text(&line["printed"])), text(&line["printed"]));
    assert_eq!(atom.swizzle, parsed(&line["swizzle_on_bytes"]));
    assert_same(&atom.layout, &line["layout"]);
    let elements = if width == SwizzleWidth::None {
        atom.layout.to_string()
    } else {
        atom.in_elements().unwrap().to_string()
    };
    assert_eq!(elements, text(&line["element_layout"]));
    let addresses: Vec<_> = (0..atom.layout.size()).map(|index| atom.byte_offset(index).unwrap()).collect();
    assert_eq!(line["byte_offsets"], Json::from(addresses));
}

fn tiled_mma(line: &Json) -> TiledMma {
    let mma =
        TiledMma::new(mma_atom(text(&line["atom"])), parsed::<Layout>(&line["atom_layout_mnk"])).unwrap();
    mma.permuted(parsed::<Tiler>(&line["permutation_mnk"])).unwrap()
}

/// Checks the fragment layout and each listed thread's `[row, column]` pairs in a column-major tile.
fn check_partition(
    line: &Json,
    name: &str,
    tile: [i64; 2],
    partition: impl Fn(i64, &Tensor<()>) -> Tensor<()>,
) {
    let tensor = Tensor::new((), Layout::col_major(tile).unwrap());
    for (thread, expected) in line[format!("partition_{name}")].as_object().unwrap() {
        let share = partition(thread.parse().unwrap(), &tensor);
        assert_same(share.layout(), &line[format!("partition_{name}_layout")]);
        let positions = (0..share.layout().size()).map(|value| share.locate(value).unwrap().linear());
        assert_eq!(
            &Json::from_iter(positions.map(|position| [position % tile[0], position / tile[0]])),
            expected
        );
    }
}

fn check_tiled_copy(line: &Json) {
    let dtype = element_type(line);
    let copy = match text(&line["constructor"]).strip_prefix("make_tiled_copy_") {
        Some(operand) => {
            let (operand, _) =
                OPERANDS.into_iter().find(|(_, name)| name.eq_ignore_ascii_case(operand)).unwrap();
            TiledCopy::for_mma(
                matrix_atom(text(&line["atom"]), dtype),
                &tiled_mma(&line["tiled_mma"]),
                operand,
            )
        }
        None => {
            let atom =
                CopyAtom::vector(dtype, line["atom_bits"].as_i64().unwrap() / dtype.bits() as i64).unwrap();
            TiledCopy::new(atom, parsed::<Layout>(&line["thr_layout"]), parsed::<Layout>(&line["val_layout"]))
        }
    }
    .unwrap();
    assert_eq!(line["threads"], copy.threads());
    assert_eq!(copy.tile_shape(), parsed::<Tuple>(&line["tiler_mn"]).leaves());
    assert_same(copy.layout_tv(), &line["layout_tv"]);
    assert_same(copy.src_layout_tv(), &line["src_layout_tv"]);
    assert_same(copy.dst_layout_tv(), &line["dst_layout_tv"]);
    let tile = parsed::<Tuple>(&line["tile"]).leaves().try_into().unwrap();
    check_partition(line, "S", tile, |thread, tensor| copy.thread(thread).partition_src(tensor).unwrap());
    check_partition(line, "D", tile, |thread, tensor| copy.thread(thread).partition_dst(tensor).unwrap());
}

fn check_tiled_mma(line: &Json) {
    let mma = tiled_mma(line);
    assert_eq!(line["threads"], mma.threads());
    assert_same(mma.thread_layout(), &line["thr_layout_vmnk"]);
    assert_eq!(Tuple::from(mma.tile_shape()), parsed(&line["tile_size_mnk"]));
    let extents = parsed::<Tuple>(&line["tile_mnk"]).leaves();
    for (operand, name) in OPERANDS {
        assert_same(&mma.layout_tv(operand).unwrap(), &line[format!("{name}_layout_tv")]);
        let tile = operand.dimensions().map(|dimension| extents[dimension]);
        check_partition(line, &name.to_uppercase(), tile, |thread, tensor| {
            mma.thread(thread).partition(operand, tensor).unwrap()
        });
    }
}
