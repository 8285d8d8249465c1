//! Numbers and names, as messages show them.

use std::borrow::Cow;
use std::fmt::{self, Display};

/// A number with a comma between its thousands.
#[derive(Clone, Copy, Debug)]
pub struct Grouped(pub u64);

impl Display for Grouped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = self.0.to_string();
        (1..text.len()).rev().skip(2).step_by(3).for_each(|at| text.insert(at, ','));
        f.pad(&text)
    }
}

/// `1 launch`, `2 launches`.
pub fn plural(count: u64, one: &str, many: &str) -> String {
    format!("{} {}", Grouped(count), if count == 1 { one } else { many })
}

/// `number` in three digits, and by how many powers of 1,000 it was divided for that, at most `most`.
fn scaled(number: u64, most: usize) -> (String, usize) {
    let (mut value, mut steps) = (number as f64, 0);
    while value >= 999.5 && steps < most {
        (value, steps) = (value / 1000.0, steps + 1);
    }
    let decimals = if steps == 0 { 0 } else { usize::from(value < 99.95) + usize::from(value < 9.995) };
    (format!("{value:.decimals$}"), steps)
}

/// `1.23 G`, or with a `unit` `1.23 GB`.
pub fn brief(number: u64, unit: &str) -> String {
    let (digits, steps) = scaled(number, 6);
    format!("{digits} {}{unit}", ["", "k", "M", "G", "T", "P", "E"][steps]).trim_end().into()
}

/// `12.3 µs`.
pub fn duration(nanoseconds: u64) -> String {
    let (digits, steps) = scaled(nanoseconds, 3);
    format!("{digits} {}", ["ns", "µs", "ms", "s"][steps])
}

/// `12.5%`. Only nothing is 0.
pub fn share(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        ..0.05 if part > 0 => "<0.1%".into(),
        percent => format!("{percent:.1}%"),
    }
}

/// `text` with its control characters escaped: names come from binaries, and go to terminals.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_carries_into_the_next_unit() {
        let times = [0, 999, 1000, 9_996, 99_949, 999_499, 999_500, 7_200_000_000_000].map(duration);
        assert_eq!(times, ["0 ns", "999 ns", "1.00 µs", "10.0 µs", "99.9 µs", "999 µs", "1.00 ms", "7200 s"]);
        assert_eq!([brief(8, ""), brief(65_536, "B"), brief(u64::MAX, "")], ["8", "65.5 kB", "18.4 E"]);
        assert_eq!([share(0, 0), share(1, 8), share(1, 2001)], ["0.0%", "12.5%", "<0.1%"]);
    }
}
