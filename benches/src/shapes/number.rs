//! Extents as spreadsheets write them.

/// Marks that can only group thousands.
const GROUP_MARKS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\'', '’', '_'];

/// Reads `4096`, `4096.0`, `4.096E+03`, `4 096` or `1,048,576`, or says what is wrong.
///
/// `4,096` and `4.096` mean different things in different countries, so they are refused, unless commas also
/// separate the file's cells: a spreadsheet that has a decimal comma never does that.
pub(super) fn parse_extent(cell: &str, commas_separate_cells: bool) -> Result<usize, String> {
    if let Some(digits) = without_exponent(cell) {
        return parse_extent(&digits, commas_separate_cells);
    }
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let groups: Vec<&str> = cell.split(|c| c == ',' || c == '.' || GROUP_MARKS.contains(&c)).collect();
    let marks: Vec<char> = cell.chars().filter(|c| !c.is_ascii_digit()).collect();
    let is_grouped = groups[0].len() <= 3 && groups[1..].iter().all(|group| group.len() == 3);

    let digits = match (&groups[..], &marks[..]) {
        _ if !groups.iter().all(|group| is_digits(group)) => None,
        ([whole], []) => Some((*whole).to_owned()),
        (_, [',']) if is_grouped && commas_separate_cells => Some(groups.concat()),
        (_, ['.' | ',']) if is_grouped => {
            return Err(format!(
                "which could be {} or a decimal; write it without the mark",
                groups.concat()
            ));
        }
        (_, [first, rest @ ..]) if is_grouped && rest.iter().all(|mark| mark == first) => {
            Some(groups.concat())
        }
        ([.., fraction], [.., mark @ ('.' | ',')]) if fraction.bytes().all(|digit| digit == b'0') => {
            let whole = &cell[..cell.len() - fraction.len() - 1];
            // The decimal mark settles what any other mark means.
            let other = if *mark == '.' { ',' } else { '.' };
            return parse_extent(&whole.replace(other, " "), false);
        }
        _ => None,
    };
    match digits.map(|digits| digits.parse::<usize>()) {
        Some(Ok(extent)) if extent > 0 => Ok(extent),
        Some(Err(_)) => Err("which is too large".to_owned()),
        _ => Err("but must be a whole number from 1 up, written in digits".to_owned()),
    }
}

/// The digits of a number with an exponent, if it shows them all. `6.55E+04` may be 65536, rounded.
fn without_exponent(cell: &str) -> Option<String> {
    let (mantissa, exponent) = cell.split_once(['e', 'E'])?;
    let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
    let (shifted, rest) = fraction.split_at_checked(exponent.parse().ok()?)?;
    rest.bytes().all(|digit| digit == b'0').then(|| format!("{whole}{shifted}"))
}
