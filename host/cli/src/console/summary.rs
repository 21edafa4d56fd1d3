use indicatif::{HumanBytes, HumanCount};
use ytferry_engine::Report;

/// What an operation did, on one line.
pub fn summary(report: &Report) -> String {
    let mut parts = vec![format!("{} rows", HumanCount(report.rows)), HumanBytes(report.bytes).to_string()];
    if report.seconds >= 1.0 && report.bytes > 0 {
        parts.push(format!("{}/s", HumanBytes((report.bytes as f64 / report.seconds) as u64)));
    }
    let is_tree = report.copied_nodes > 1 || report.unchanged_nodes > 0;
    let counts = [
        ("nodes copied", if is_tree { report.copied_nodes } else { 0 }),
        ("nodes unchanged", report.unchanged_nodes),
        ("ranges resumed", report.resumed_ranges),
        ("retries", report.retries),
    ];
    let counts = counts.into_iter().chain(report.counts.iter().map(|(name, count)| (name.as_str(), *count)));
    parts.extend(counts.filter(|(_, count)| *count > 0).map(|(name, count)| format!("{name}: {}", HumanCount(count))));
    format!("done in {:.2} s: {}", report.seconds, parts.join(", "))
}
