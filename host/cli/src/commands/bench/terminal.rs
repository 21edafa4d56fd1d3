//! The report as tables of text, which the page shows too.

use bytesize::ByteSize;
use indicatif::HumanCount;

use super::Report;
use super::advice::link_name;

pub struct Table {
    pub title: String,
    pub header: &'static [&'static str],
    /// The columns of numbers.
    pub numbers: std::ops::Range<usize>,
    pub rows: Vec<Vec<String>>,
}

pub fn size(bytes: usize) -> String {
    ByteSize(bytes as u64).display().si().to_string()
}

pub fn speed(speed: f64) -> String {
    if speed < 10.0 { format!("{speed:.1}") } else { HumanCount(speed.round() as u64).to_string() }
}

pub fn formats(report: &Report) -> Table {
    let cost = |cost: Option<f64>| cost.map_or("-".to_owned(), |cost| format!("{cost:.1}x"));
    let rows = report.formats.iter().map(|it| {
        vec![
            it.format.clone(),
            it.compression.clone(),
            size(it.bytes),
            format!("{:.0}%", 100.0 * it.share),
            speed(it.encode_speed),
            speed(it.decode_speed),
            format!("{} / {}", cost(it.sandbox_encode_cost), cost(it.sandbox_decode_cost)),
            if it.round_trip { "exact" } else { "CHANGED" }.to_owned(),
        ]
    });
    let header = &["format", "compression", "size", "share", "encode", "decode", "sandbox cost", "round trip"];
    let title = "Formats; the sandbox's cost is the codec's time against its native build, to encode / decode".into();
    Table { title, header, numbers: 2..7, rows: rows.collect() }
}

pub fn refused(report: &Report) -> Table {
    let rows = report.refused.iter().map(|it| vec![it.format.clone(), it.reason.clone()]).collect();
    Table { title: "Formats that cannot hold these rows".into(), header: &["format", "reason"], numbers: 0..0, rows }
}

pub fn transforms(report: &Report) -> Table {
    let rows = report.transforms.iter();
    let rows =
        rows.map(|it| vec![it.transform.clone(), speed(it.speed), it.rows_out.to_string(), it.bad_rows.to_string()]);
    let header = &["transform", "MB/s", "rows out", "bad rows"];
    Table { title: "Transforms".into(), header, numbers: 1..4, rows: rows.collect() }
}

pub fn advice(report: &Report) -> Table {
    let rows = report.advice.iter();
    let rows = rows.map(|it| vec![link_name(it.link_mbits), it.name.clone(), speed(it.speed), it.limited_by.into()]);
    let title = format!("What to use, with {} cores at each end", report.cores);
    Table { title, header: &["link", "use", "MB/s", "limited by"], numbers: 2..3, rows: rows.collect() }
}

pub fn render(report: &Report) -> String {
    let mut text = format!("{}: {}\n", report.input, report.caption());
    for table in [formats, refused, transforms, advice].map(|table| table(report)) {
        if table.rows.is_empty() {
            continue;
        }
        let lines = [vec![table.header.iter().map(ToString::to_string).collect()], table.rows].concat();
        let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
        text += &format!("\n{}\n", table.title);
        for line in &lines {
            let cells = line.iter().enumerate().map(|(column, cell)| match (width(column), column + 1 == line.len()) {
                (width, _) if table.numbers.contains(&column) => format!("  {cell:>width$}"),
                (_, true) => format!("  {cell}"),
                (width, false) => format!("  {cell:width$}"),
            });
            text.extend(cells.chain(["\n".to_owned()]));
        }
    }
    text
}
