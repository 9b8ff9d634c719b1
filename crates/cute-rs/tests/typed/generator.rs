//! Writes `generated_cases.rs`. Types cannot be drawn while a test runs, so the draw is committed.
//!
//! `CUTE_REGENERATE=1 cargo test -p cute-rs --test typed generator` writes it anew. With `CUTE_SEED` set too, it
//! draws other cases.

use std::fmt::Write;

use cute_rs::expr;

/// For each operation: how many static cases have a result, how many are refused, and how many mix in run-time integers.
const ACCEPTED: usize = 15;
const REFUSED: usize = 4;
const MIXED: usize = 5;

#[derive(Clone, Copy)]
enum Argument {
    None,
    Profile,
    Tiler,
    Layout,
    Target,
    ShapeAndOrder,
    Factor,
}

const OPERATIONS: [(&str, &str, Argument); 21] = [
    ("coalesce", "Coalesce", Argument::Profile),
    ("filter", "Filter", Argument::Profile),
    ("composition", "Composition", Argument::Tiler),
    ("with_shape", "WithShape", Argument::Target),
    ("complement", "Complement", Argument::Target),
    ("right_inverse", "RightInverse", Argument::None),
    ("left_inverse", "LeftInverse", Argument::None),
    ("max_common_layout", "MaxCommonLayout", Argument::Layout),
    ("logical_divide", "LogicalDivide", Argument::Tiler),
    ("zipped_divide", "ZippedDivide", Argument::Tiler),
    ("tiled_divide", "TiledDivide", Argument::Tiler),
    ("flat_divide", "FlatDivide", Argument::Tiler),
    ("logical_product", "LogicalProduct", Argument::Tiler),
    ("zipped_product", "ZippedProduct", Argument::Tiler),
    ("tiled_product", "TiledProduct", Argument::Tiler),
    ("flat_product", "FlatProduct", Argument::Tiler),
    ("blocked_product", "BlockedProduct", Argument::Layout),
    ("raked_product", "RakedProduct", Argument::Layout),
    ("tile_to_shape", "TileToShape", Argument::ShapeAndOrder),
    ("upcast", "Upcast", Argument::Factor),
    ("downcast", "Downcast", Argument::Factor),
];

/// A generator of its own, so that no dependency's update changes the cases.
struct Draw(u64);

impl Draw {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % limit
    }

    fn pick(&mut self, choices: &[i64]) -> i64 {
        choices[self.below(choices.len())]
    }

    /// Mostly a compact layout in some order, with now and then a gap, a stride of 0, or a negative or stray one.
    fn layout(&mut self, most_leaves: usize) -> String {
        let extents: Vec<i64> =
            (0..=self.below(most_leaves)).map(|_| self.pick(&[1, 2, 2, 2, 3, 3, 4, 4, 5, 6, 8])).collect();
        let (mut strides, mut next) = (vec![0; extents.len()], 1);
        let mut unplaced: Vec<usize> = (0..extents.len()).collect();
        while !unplaced.is_empty() {
            let leaf = unplaced.swap_remove(self.below(unplaced.len()));
            next *= self.pick(&[1, 1, 1, 1, 1, 2, 3]);
            strides[leaf] =
                self.pick(&[0, -next, next + 1, next, next, next, next, next, next, next, next, next]);
            next *= extents[leaf];
        }
        let nesting = self.below(4);
        format!("{}:{}", nested(&extents, nesting), nested(&strides, nesting))
    }

    fn tiler(&mut self) -> String {
        let mode = |draw: &mut Self| match draw.below(8) {
            0 => "_".to_owned(),
            1..4 => draw.layout(2),
            _ => draw.pick(&[1, 2, 2, 3, 4, 8]).to_string(),
        };
        match self.below(5) {
            0 => format!("<{}>", mode(self)),
            1 | 2 => format!("<{},{}>", mode(self), mode(self)),
            _ => self.layout(3),
        }
    }

    fn arguments(&mut self, kind: Argument) -> Vec<String> {
        let extent = |draw: &mut Self| draw.pick(&[4, 6, 12, 24, 24, 48, 120]);
        let argument = match (kind, self.below(2)) {
            (Argument::None, _) | (Argument::Profile, 0) => return Vec::new(),
            (Argument::Profile, _) => ["(1)", "(1,1)", "(1,(1,1))"][self.below(3)].to_owned(),
            (Argument::Tiler, _) => self.tiler(),
            (Argument::Layout, _) => self.layout(3),
            (Argument::Target, 0) => extent(self).to_string(),
            (Argument::Target, _) => format!("({},{})", extent(self), self.pick(&[2, 3, 7])),
            (Argument::Factor, _) => self.pick(&[2, 3, 4, 8]).to_string(),
            (Argument::ShapeAndOrder, order) => {
                return vec![
                    format!("({},{})", extent(self), extent(self)),
                    ["(0,1)", "(1,0)"][order].to_owned(),
                ];
            }
        };
        vec![argument]
    }

    /// `text` with braces around some of its integers, which makes them run-time ones.
    fn mixed(&mut self, text: &str) -> String {
        let mut marked = String::new();
        for piece in text.split_inclusive(|symbol| "(),:<>".contains(symbol)) {
            let (number, rest) =
                piece.split_at(piece.trim_end_matches(|symbol| "(),:<>".contains(symbol)).len());
            let is_run_time = number.parse::<i64>().is_ok() && self.below(3) == 0;
            marked += &if is_run_time { format!("{{{number}}}{rest}") } else { piece.to_owned() };
        }
        marked
    }
}

fn nested(leaves: &[i64], nesting: usize) -> String {
    let list = |leaves: &[i64]| leaves.iter().map(i64::to_string).collect::<Vec<_>>().join(",");
    match (leaves, nesting) {
        ([only], 1..) => only.to_string(),
        ([first, rest @ ..], 1) => format!("({first},({}))", list(rest)),
        ([rest @ .., last], 2) => format!("(({}),{last})", list(rest)),
        _ => format!("({})", list(leaves)),
    }
}

/// The lines for one operation. An operation that hardly ever refuses gets fewer refusals.
fn cases(draw: &mut Draw, name: &str, kind: Argument) -> Vec<String> {
    let [mut same, mut refused, mut alike] = [Vec::new(), Vec::new(), Vec::new()];
    for _ in 0..1000 {
        let mut operands = [vec![draw.layout(4)], draw.arguments(kind)].concat();
        let answer = expr::evaluate(&format!("{name}({})", operands.join(",")));
        let (lines, check, wanted) = match answer {
            Err(_) => (&mut refused, "refused", REFUSED),
            // `1:0` is a common answer, and tests little.
            Ok(value) if value.to_string() == "1:0" && draw.below(8) > 0 => continue,
            Ok(_) if same.len() < ACCEPTED => (&mut same, "same", ACCEPTED),
            Ok(_) => {
                let is_static = usize::from(matches!(kind, Argument::Factor | Argument::ShapeAndOrder));
                let may_run = operands.len() - is_static;
                operands[..may_run].iter_mut().for_each(|operand| *operand = draw.mixed(operand));
                if !operands.concat().contains('{') {
                    continue;
                }
                (&mut alike, "alike", MIXED)
            }
        };
        if lines.len() < wanted {
            lines.push(format!("    {check} [{}];", operands.join("], [")));
        }
    }
    [same, refused, alike].concat()
}

fn source(seed: u64) -> String {
    let mut draw = Draw(seed);
    let mut source = "// Written by generator.rs. Braces mark run-time integers.\n".to_owned();
    for (name, op, kind) in OPERATIONS {
        write!(source, "\ncases! {{\n    {name} {op}:\n{}\n}}\n", cases(&mut draw, name, kind).join("\n"))
            .unwrap();
    }
    source
}

#[test]
fn the_committed_cases_are_the_generated_ones() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/typed/generated_cases.rs");
    let source =
        source(std::env::var("CUTE_SEED").map_or(1, |seed| seed.parse().expect("CUTE_SEED is a number")));
    if std::env::var_os("CUTE_REGENERATE").is_some() {
        std::fs::write(path, &source).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == source,
        "set CUTE_REGENERATE=1 and run this test again"
    );
    assert!(source.matches("    same [").count() >= 300);
}
