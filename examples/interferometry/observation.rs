//! What an array measures, and its average over each scan.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use cube_nufft::Complex;

/// A longer pause, in seconds, ends a scan.
const SCAN_GAP: f64 = 60.0;
/// Below this signal-to-noise ratio, a phase or log amplitude is far from Gaussian.
const LEAST_SNR: f64 = 2.0;
/// Above this ratio in single samples, any amplitude that an average loses is due to their phases.
const STRONG_SNR: f64 = 5.0;
const LEAST_COHERENCE: f64 = 0.9;

/// `∫ I(l, m) exp(+2πi(ul + vm))`, with `l` to the east and `m` to the north, times station gains.
#[derive(Clone, Copy)]
pub struct Visibility {
    /// In wavelengths.
    pub uv: [f64; 2],
    pub value: Complex<f64>,
    /// The thermal noise of the real and of the imaginary part.
    pub sigma: f64,
}

impl Visibility {
    pub fn snr(&self) -> f64 {
        self.value.norm() / self.sigma
    }

    /// Of both the phase and the log amplitude, with a share of the amplitude as systematic error.
    pub fn relative_variance(&self, systematic: f64) -> f64 {
        self.snr().powi(-2) + systematic.powi(2)
    }
}

pub struct Sample {
    pub hours: f64,
    /// In alphabetical order.
    pub stations: [String; 2],
    pub visibility: Visibility,
}

impl Sample {
    pub fn new(hours: f64, mut stations: [String; 2], mut visibility: Visibility) -> Self {
        if !stations.is_sorted() {
            stations.reverse();
            visibility.uv = visibility.uv.map(|wavelengths| -wavelengths);
            visibility.value = visibility.value.conj();
        }
        Self { hours, stations, visibility }
    }
}

/// Visibilities that share their stations' gains: one band, at one time.
pub type Snapshot = BTreeMap<[String; 2], Visibility>;

#[derive(Default)]
pub struct Observation {
    pub snapshots: Vec<Snapshot>,
    /// How many averages were left out as mostly noise.
    pub too_faint: usize,
}

impl Observation {
    /// Averages each baseline of a band over each scan, for at most `seconds`.
    pub fn add_band(&mut self, mut samples: Vec<Sample>, seconds: f64) -> Result<()> {
        samples.sort_by(|a, b| a.hours.total_cmp(&b.hours));
        let apart = |early: &Sample, late: &Sample| (late.hours - early.hours) * 3600.0;
        let mut coherences = Vec::new();
        for mut scan in samples.chunk_by(|early, late| apart(early, late) <= SCAN_GAP) {
            while let Some(first) = scan.first() {
                let (now, later) =
                    scan.split_at(scan.partition_point(|it| apart(first, it) <= seconds));
                self.add_snapshot(now, &mut coherences);
                scan = later;
            }
        }
        let (kept, count) = (coherences.iter().sum::<f64>(), coherences.len() as f64);
        ensure!(
            kept >= LEAST_COHERENCE * count,
            "expected steady phases within a scan, but averaging keeps only {:.0}% of the \
             amplitude; lower --average, or set it to 0",
            100.0 * kept / count
        );
        Ok(())
    }

    fn add_snapshot(&mut self, samples: &[Sample], coherences: &mut Vec<f64>) {
        let mut baselines = BTreeMap::<_, Vec<_>>::new();
        for sample in samples {
            baselines.entry(&sample.stations).or_default().push(sample.visibility);
        }
        let mut snapshot = Snapshot::new();
        for (stations, run) in baselines {
            let weight: f64 = run.iter().map(|it| it.sigma.powi(-2)).sum();
            let mean = |part: &dyn Fn(&Visibility) -> f64| {
                run.iter().map(|it| part(it) * it.sigma.powi(-2)).sum::<f64>() / weight
            };
            let average = Visibility {
                uv: [0, 1].map(|axis| mean(&|it| it.uv[axis])),
                value: Complex::new(mean(&|it| it.value.re), mean(&|it| it.value.im)),
                sigma: weight.powf(-0.5),
            };
            if mean(&Visibility::snr) > STRONG_SNR {
                coherences.push(average.value.norm() / mean(&|it| it.value.norm()));
            }
            if average.snr() >= LEAST_SNR {
                snapshot.insert(stations.clone(), average);
            } else {
                self.too_faint += 1;
            }
        }
        self.snapshots.push(snapshot);
    }
}
