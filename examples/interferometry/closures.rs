//! Picks independent triangles and quadrangles of stations, around which their gains cancel.
//!
//! Baselines are taken in turn, strongest stations first, and each closes at most one triangle and
//! one quadrangle with earlier ones. So each closure has a baseline that no earlier one has, and they
//! are independent. `N` stations that all see each other give the full `(N-1)(N-2)/2` and `N(N-3)/2`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use crate::observation::{Snapshot, Visibility};

/// The search for quadrangles grows as the fourth power of this.
const MOST_STATIONS: usize = 64;

/// The index of a visibility, and the sign with which it enters a closure.
pub type Term = (usize, f32);

#[derive(Default)]
pub struct Closures {
    pub visibilities: Vec<Visibility>,
    /// Of each visibility's phase and log amplitude.
    pub variances: Vec<f64>,
    /// Sums of phases.
    pub triangles: Vec<[Term; 3]>,
    /// Sums of log amplitudes.
    pub quadrangles: Vec<[Term; 4]>,
}

impl Closures {
    pub fn new(snapshots: &[Snapshot], systematic: f64) -> Result<Self> {
        let mut closures = Self::default();
        for snapshot in snapshots {
            closures.add(snapshot, systematic)?;
        }
        let (triangles, quadrangles) = (closures.triangles.len(), closures.quadrangles.len());
        ensure!(
            triangles > 0 && quadrangles > 0,
            "expected four or more stations that detect the source together, but found \
             {triangles} closure phases and {quadrangles} closure amplitudes"
        );
        Ok(closures)
    }

    fn add(&mut self, snapshot: &Snapshot, systematic: f64) -> Result<()> {
        let stations = strongest_first(snapshot, systematic);
        let count = stations.len();
        ensure!(count <= MOST_STATIONS, "expected at most {MOST_STATIONS} stations, found {count}");

        let mut taken: Vec<Vec<Option<Term>>> = vec![vec![None; count]; count];
        for (a, b) in (0..count).flat_map(|b| (0..b).map(move |a| (a, b))) {
            let mut names = [stations[a].clone(), stations[b].clone()];
            let sign = if names.is_sorted() { 1.0 } else { -1.0 };
            names.sort();
            let Some(&visibility) = snapshot.get(&names) else { continue };
            let new = self.visibilities.len();
            self.visibilities.push(visibility);
            self.variances.push(visibility.relative_variance(systematic));

            let triangle = |c: usize| Some([(new, sign), taken[b][c]?, taken[c][a]?]);
            let quadrangle = |(c, d): (usize, usize)| {
                let [bc, cd, da] = [taken[b][c]?.0, taken[c][d]?.0, taken[d][a]?.0];
                Some([(new, 1.0), (bc, -1.0), (cd, 1.0), (da, -1.0)])
            };
            let corners = (0..b).flat_map(|c| (0..b).map(move |d| (c, d)));
            self.triangles.extend(self.least_noisy((0..b).filter_map(triangle)));
            self.quadrangles.extend(self.least_noisy(corners.filter_map(quadrangle)));
            (taken[a][b], taken[b][a]) = (Some((new, sign)), Some((new, -sign)));
        }
        Ok(())
    }

    fn least_noisy<const K: usize>(
        &self,
        choices: impl Iterator<Item = [Term; K]>,
    ) -> Option<[Term; K]> {
        let variance = |terms: &[Term; K]| terms.iter().map(|it| self.variances[it.0]).sum::<f64>();
        choices.min_by(|a, b| variance(a).total_cmp(&variance(b)))
    }
}

fn strongest_first(snapshot: &Snapshot, systematic: f64) -> Vec<&String> {
    let mut strengths = BTreeMap::<_, f64>::new();
    for (stations, visibility) in snapshot {
        for station in stations {
            *strengths.entry(station).or_default() +=
                visibility.relative_variance(systematic).powf(-0.5);
        }
    }
    let mut stations = Vec::from_iter(strengths.keys().copied());
    stations.sort_by(|a, b| strengths[b].total_cmp(&strengths[a]));
    stations
}
