//! The report as one page, without scripts or outside resources.

use super::Report;
use super::advice::{link_name, slowest_stage};
use super::measure::Measurement;
use super::terminal::{self, Table, size, speed};

pub const START: &str = "<!doctype html>\n<!-- ytferry bench -->";
const COLOURS: [&str; 6] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];
/// The link speeds of the chart, as powers of ten of Mbit/s, and the corners of its plot.
const DECADES: std::ops::RangeInclusive<u32> = 1..=5;
const LEFT: f64 = 60.0;
const RIGHT: f64 = 760.0;
const TOP: f64 = 15.0;
const BOTTOM: f64 = 275.0;

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

pub fn render(report: &Report) -> String {
    let rows = report.columns.iter().map(|column| vec![column.name.clone(), column.ty.clone()]).collect();
    let columns = Table { title: "Columns".into(), header: &["name", "type"], numbers: 0..0, rows };
    let sections = [
        table(&terminal::advice(report)),
        link_chart(report),
        bar_chart(&report.formats),
        table(&terminal::formats(report)),
        table(&terminal::refused(report)),
        table(&terminal::transforms(report)),
        table(&columns),
    ];
    let (input, caption, style) = (escape(&report.input), report.caption(), include_str!("page.css"));
    format!(
        "{START}\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>Formats for {input}</title>\n<style>\n{style}</style></head>\n\
         <body><h1>Formats for {input}</h1>\n<p>{caption}</p>\n{}</body></html>\n",
        sections.concat()
    )
}

fn table(Table { title, header, numbers, rows }: &Table) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let line = |tag: &str, cells: &mut dyn Iterator<Item = &str>| {
        let cell = |(column, text)| {
            let class = if numbers.contains(&column) { " class=\"number\"" } else { "" };
            format!("<{tag}{class}>{}</{tag}>", escape(text))
        };
        format!("<tr>{}</tr>\n", cells.enumerate().map(cell).collect::<String>())
    };
    let body: String = rows.iter().map(|row| line("td", &mut row.iter().map(String::as_str))).collect();
    let (title, head) = (escape(title), line("th", &mut header.iter().copied()));
    format!("<h2>{title}</h2>\n<div class=\"scroll\"><table>{head}{body}</table></div>\n")
}

fn bar_chart(measurements: &[Measurement]) -> String {
    let figures = |it: &Measurement| [it.bytes as f64, it.encode_speed, it.decode_speed];
    let largest = [0, 1, 2].map(|which| measurements.iter().map(|it| figures(it)[which]).fold(1e-9, f64::max));
    let mut rows = String::new();
    for measurement in measurements {
        let labels = [size(measurement.bytes), speed(measurement.encode_speed), speed(measurement.decode_speed)];
        rows += &format!("<tr><td>{}</td>", escape(&measurement.name()));
        for (which, label) in labels.iter().enumerate() {
            let (width, colour) = (62.0 * figures(measurement)[which] / largest[which], COLOURS[which]);
            rows +=
                &format!("<td><span class=\"bar\" style=\"width:{width:.1}%;background:{colour}\"></span>{label}</td>");
        }
        rows += "</tr>\n";
    }
    format!(
        "<h2>Size and speed</h2>\n<div class=\"scroll\"><table class=\"bars\">\
         <tr><th>format</th><th>size</th><th>encode, MB/s</th><th>decode, MB/s</th></tr>\n{rows}</table></div>\n"
    )
}

/// Every exact format as a line, on logarithmic axes. Those that are advised have a colour.
fn link_chart(report: &Report) -> String {
    let exact: Vec<_> = report.formats.iter().filter(|measurement| measurement.round_trip).collect();
    if exact.is_empty() {
        return String::new();
    }
    let (first, last) = (f64::from(*DECADES.start()), f64::from(*DECADES.end()));
    let level = |it: &Measurement, decade: f64| slowest_stage(it, 10_f64.powf(decade), report.cores).0.log10();
    let low = exact.iter().map(|it| level(it, first)).fold(f64::MAX, f64::min).floor();
    let high = exact.iter().map(|it| level(it, last)).fold(low + 1.0, f64::max).ceil();
    let x = |decade: f64| LEFT + (RIGHT - LEFT) * (decade - first) / (last - first);
    let y = |level: f64| BOTTOM - (BOTTOM - TOP) * (level - low) / (high - low);

    let mut shapes = String::new();
    for decade in DECADES {
        let (x, name) = (x(decade.into()), link_name(10_u32.pow(decade)));
        shapes +=
            &format!("<path d=\"M{x} {TOP}V{BOTTOM}\"/><text x=\"{x}\" y=\"295\" text-anchor=\"middle\">{name}</text>");
    }
    for level in low as i32..=high as i32 {
        let (y, name) = (y(level.into()), 10_f64.powi(level));
        shapes += &format!(
            "<path d=\"M{LEFT} {y}H{RIGHT}\"/><text x=\"52\" y=\"{y}\" dy=\"4\" text-anchor=\"end\">{name}</text>"
        );
    }
    let (advised, others): (Vec<_>, Vec<_>) =
        exact.into_iter().partition(|it| report.advice.iter().any(|advice| advice.name == it.name()));
    let mut legend = String::new();
    let coloured = advised.into_iter().zip(COLOURS.into_iter().cycle().map(Some));
    for (measurement, colour) in others.into_iter().map(|it| (it, None)).chain(coloured) {
        let decades = (0..=80).map(|step| first + (last - first) * f64::from(step) / 80.0);
        let points: String = decades.map(|it| format!("{:.1},{:.1} ", x(it), y(level(measurement, it)))).collect();
        let (name, style) = (escape(&measurement.name()), colour.map(|it| format!("stroke:{it};stroke-width:3")));
        let style = style.unwrap_or_default();
        shapes += &format!("<polyline points=\"{points}\" style=\"{style}\"><title>{name}</title></polyline>\n");
        legend.extend(colour.map(|it| format!("<li><span class=\"bar\" style=\"background:{it}\"></span>{name}</li>")));
    }
    format!(
        "<h2>MB/s of rows over a link</h2>\n\
         <svg viewBox=\"0 0 800 305\" role=\"img\" aria-label=\"The speed of each format against the speed of the link\">\n\
         {shapes}</svg>\n<ul class=\"legend\">{legend}<li><span class=\"bar\"></span>the others</li></ul>\n"
    )
}
