//! `events` prints the schema of the side-by-side table, and `events BYTES` at least that many bytes of its rows.

use std::io::Write;

use ytferry_benches::events;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (schema, mut stdout) = (events::schema(), std::io::stdout().lock());
    let Some(bytes) = std::env::args().nth(1) else { return Ok(writeln!(stdout, "{}", schema.to_node())?) };
    let (mut left, mut rows, mut index) = (bytes.parse::<usize>()?, Vec::new(), 0);
    while left > 0 {
        rows.clear();
        while rows.len() < left.min(1 << 20) {
            events::write_row(&schema, index, &mut rows);
            index += 1;
        }
        stdout.write_all(&rows)?;
        left = left.saturating_sub(rows.len());
    }
    Ok(stdout.flush()?)
}
