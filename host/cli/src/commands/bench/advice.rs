//! Which format moves rows fastest over a link.

use serde::Serialize;

use super::measure::Measurement;

#[derive(Serialize)]
pub struct Advice {
    pub link_mbits: u32,
    pub format: String,
    pub compression: String,
    /// In MB/s of the sample.
    pub speed: f64,
    pub limited_by: &'static str,
    #[serde(skip)]
    pub name: String,
}

impl Advice {
    /// Only a format that gave the rows back exactly is advised.
    pub fn new(measurements: &[Measurement], link_mbits: u32, cores: usize) -> Option<Self> {
        let exact = measurements.iter().filter(|measurement| measurement.round_trip);
        let rated = exact.map(|measurement| (measurement, slowest_stage(measurement, link_mbits.into(), cores)));
        let (best, (speed, limited_by)) = rated.max_by(|a, b| a.1.0.total_cmp(&b.1.0))?;
        let (format, compression) = (best.format.clone(), best.compression.clone());
        Some(Self { link_mbits, format, compression, speed, limited_by, name: best.name() })
    }
}

/// The sender, the link and the receiver work at the same time, so the slowest sets the pace.
pub fn slowest_stage(measurement: &Measurement, link_mbits: f64, cores: usize) -> (f64, &'static str) {
    let stages =
        [(measurement.encode_speed * cores as f64, "encoding"), (measurement.decode_speed * cores as f64, "decoding")];
    let link = (link_mbits / 8.0 / measurement.share, "the link");
    stages.into_iter().fold(link, |slowest, stage| if stage.0 < slowest.0 { stage } else { slowest })
}

pub fn link_name(mbits: u32) -> String {
    if mbits.is_multiple_of(1000) { format!("{} Gbit/s", mbits / 1000) } else { format!("{mbits} Mbit/s") }
}
