//! The table's speed-ups as bars.

use std::fmt::Write;

use super::table::{Row, Target};

const WIDTH: f64 = 820.0;
/// Where the bars start, and the longest that one gets.
const LEFT: f64 = 450.0;
const LONGEST: f64 = 315.0;
const TOP: f64 = 30.0;
const LINE: f64 = 19.0;

/// A bar for every row that has both times. The scale is logarithmic, from half the peer's speed.
pub(super) fn svg(rows: &[Row]) -> String {
    let bars: Vec<_> = rows.iter().filter_map(|row| Some((row, row.speedup()?))).collect();
    let most = bars.iter().map(|&(_, speedup)| speedup).fold(4.0, f64::max);
    let x = |speedup: f64| LEFT + LONGEST * (2.0 * speedup.max(0.5)).ln() / (2.0 * most).ln();
    let bottom = TOP + LINE * bars.len() as f64;
    let height = bottom + 24.0;

    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {height}' width='{WIDTH}' \
         font-family='sans-serif' font-size='12'>\n<rect width='100%' height='100%' fill='white'/>\n\
         <text x='10' y='18' font-weight='bold'>precast's speed over each peer's. A tick marks a target.</text>\n"
    );
    let powers = std::iter::successors(Some(1.0), |times| Some(times * 2.0));
    for times in powers.take_while(|&times| times <= most) {
        let (x, below) = (x(times), bottom + 15.0);
        let _ = writeln!(svg, "<path d='M{x:.1} {TOP}V{bottom}' stroke='#ccc'/>");
        let _ =
            writeln!(svg, "<text x='{x:.1}' y='{below}' text-anchor='middle' fill='#555'>{times}×</text>");
    }
    for (line, &(row, speedup)) in bars.iter().enumerate() {
        let y = TOP + LINE * line as f64;
        let (middle, baseline, (start, end)) = (y + 9.0, y + 13.0, (x(1.0), x(speedup)));
        let colour = if row.falls_short() { "#d55e00" } else { "#0072b2" };
        let label = format!("{}: {}", row.label, row.peer).replace('&', "&amp;").replace('<', "&lt;");
        let _ = writeln!(svg, "<text x='{}' y='{baseline}' text-anchor='end'>{label}</text>", LEFT - 8.0);
        let _ =
            writeln!(svg, "<path d='M{start:.1} {middle}H{end:.1}' stroke='{colour}' stroke-width='12'/>");
        let mut after = start.max(end);
        if let Some(Target::Speedup(least)) = row.target {
            let _ = writeln!(svg, "<path d='M{:.1} {y}v18' stroke='black' stroke-width='2'/>", x(least));
            after = after.max(x(least));
        }
        let _ = writeln!(svg, "<text x='{:.1}' y='{baseline}'>{speedup:.2}×</text>", after + 5.0);
    }
    svg + "</svg>\n"
}
