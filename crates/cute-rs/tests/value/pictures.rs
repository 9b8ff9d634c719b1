//! Tables and SVG.

use cute_rs::expr::evaluate;
use cute_rs::picture::Picture;
use cute_rs::value::Error;

fn picture(expression: &str) -> Result<Picture, Error> {
    evaluate(expression).unwrap().picture()
}

/// The labels of each grid of a table, as rows of cells joined by `|`.
fn grids(expression: &str) -> Vec<Vec<String>> {
    let row = |line: &str| {
        let cells = line.strip_suffix('│')?.split('│').skip(1);
        Some(cells.map(str::trim).collect::<Vec<_>>().join("|"))
    };
    let table = picture(expression).unwrap().table().to_string();
    table.split_terminator("┘\n").map(|grid| grid.lines().filter_map(row).collect()).collect()
}

#[test]
fn a_table_lines_up_its_columns() {
    let table = picture("(2,2):(1,-10)").unwrap().table().to_string();
    let expected = [
        "(2,2):(1,-10)",
        "      0     1",
        "  ┌─────┬─────┐",
        "0 │   0 │ -10 │",
        "  ├─────┼─────┤",
        "1 │   1 │  -9 │",
        "  └─────┴─────┘",
    ];
    assert_eq!(table.lines().collect::<Vec<_>>(), expected);
}

#[test]
fn layouts_of_every_rank_and_kind_are_drawn() {
    assert_eq!(grids("():()"), [["0"]]);
    assert_eq!(grids("3:2"), [["0|2|4"]]);
    assert_eq!(grids("(2,(2,2)):(1,(4,2))"), [["0|4|2|6", "1|5|3|7"]]);
    assert_eq!(grids("(2,2,2):(2,1,4)"), [["0|1", "2|3"], ["4|5", "6|7"]]);
    assert_eq!(grids("local_tile(identity((4,4)), <2,2>, (1,0))"), [["(2,0)|(2,1)", "(3,0)|(3,1)"]]);
    assert_eq!(grids("slice_and_offset((4,2):(2,1), (3,_))"), [["6|7"]]);
    assert_eq!(grids("Sw<1,0,1> o 0 o (2,2):(2,1)"), [["0|1", "3|2"]]);
    assert_eq!(grids("swizzle_bytes(Sw<1,2,1>, f32, (2,2):(2,1))"), [["0|1", "3|2"]]);
}

#[test]
fn a_cell_names_its_lowest_thread_and_marks_sharing_and_gaps() {
    assert_eq!(grids("thread_value((2,2):(4,1), (2,3))"), [["T0 V0||T1 V0", "T0 V1||T1 V1"]]);
    assert_eq!(grids("thread_value(((2,2),1):((0,1),0), 2)"), [["T0+ V0|T2+ V0"]]);
    assert_eq!(grids("thread_value((2,2):(1,1), 3)"), [["T0 V0|T0+ V1|T1 V1"]]);
}

#[test]
fn an_mma_shows_the_fragments_of_the_ptx_manual() {
    let [a, b, c] = grids("mma_sync((16,8,8), f16, f16, f32)").try_into().unwrap();
    assert_eq!((a.len(), b.len(), c.len()), (16, 8, 16));
    assert_eq!(a[9], "T4 V2|T4 V3|T5 V2|T5 V3|T6 V2|T6 V3|T7 V2|T7 V3");
    assert_eq!(b[3], "T1 V1|T5 V1|T9 V1|T13 V1|T17 V1|T21 V1|T25 V1|T29 V1");
    assert_eq!(c[0], "T0 V0|T0 V1|T1 V0|T1 V1|T2 V0|T2 V1|T3 V0|T3 V1");
    assert_eq!(grids("tiled_mma(wgmma(256, f16, f16, f32), (2,1,1))")[2].len(), 128);
}

#[test]
fn a_copy_shows_both_sides_only_if_they_differ() {
    assert_eq!(grids("tiled_copy(vector_copy(f32, 2), (2,1), (1,2))"), [["T0 V0|T0 V1", "T1 V0|T1 V1"]]);
    let [source, destination] = grids("ldmatrix(f32, 1)").try_into().unwrap();
    assert_eq!(source[1], "T1+ V0|T1+ V1|T1+ V2|T1+ V3");
    assert_eq!(destination[1], "T4 V0|T5 V0|T6 V0|T7 V0");
}

#[test]
fn conflicts_stack_up_in_their_bank() {
    let [passes] = grids("access(shared(f32, 3:16), (3,1):(1,0))").try_into().unwrap();
    assert_eq!(
        passes,
        [format!("T0{0}T1{1}", "|".repeat(16), "|".repeat(15)), format!("T2{}", "|".repeat(31))]
    );
}

#[test]
fn an_svg_has_a_box_for_each_cell_and_escapes_its_title() {
    let svg = picture("Sw<1,0,1> o 0 o (2,3):(3,1)").unwrap().svg().to_string();
    assert_eq!(svg.matches("<rect x=").count(), 6);
    assert_eq!(svg.matches("<g").count(), svg.matches("</g>").count());
    assert!(svg.contains(">Sw&lt;1,0,1&gt; o 0 o (2,3):(3,1)</text>"));
}

#[test]
fn what_cannot_be_drawn_is_refused() {
    assert!(matches!(picture("(4096,4096):(1,4096)"), Err(Error::TooLarge { size: 16_777_216, .. })));
    assert!(matches!(picture("(1,1,300)"), Err(Error::TooLarge { size: 300, limit: 256, .. })));
    assert!(matches!(picture("(4,0):(1,4)"), Err(Error::Range(_))));
    assert!(matches!(picture("thread_value((4,4):(1,4), (2,2))"), Err(Error::OutOfBounds { size: 4, .. })));
    assert!(matches!(picture("<4,4>"), Err(Error::Rank(_))));
}
