//! Visibilities in the CSV format of the Event Horizon Telescope's data releases.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use csv::StringRecord;
use cube_nufft::Complex;

use crate::observation::{Sample, Visibility};

const COLUMNS: [&str; 8] =
    ["time(UTC)", "T1", "T2", "U(lambda)", "V(lambda)", "Iamp(Jy)", "Iphase(d)", "Isigma(Jy)"];

/// The samples under each header of a file. A file made by joining others has several bands.
pub fn read(path: &Path) -> Result<Vec<Vec<Sample>>> {
    let bytes = std::fs::read(path)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let mut format = csv::ReaderBuilder::new();
    format.has_headers(false).flexible(true).trim(csv::Trim::All);

    let mut tables = Vec::new();
    for row in format.from_reader(text.as_bytes()).into_records() {
        let row = row?;
        take_row(&row, &mut tables).with_context(|| format!("line {}", line_of(&row, &text)))?;
    }
    ensure!(!tables.is_empty(), "expected the header `{}`, but found none", header());
    let bands = Vec::from_iter(tables.into_iter().map(|table| table.samples));
    ensure!(
        bands.iter().all(|band| !band.is_empty()),
        "expected rows under the header, found none"
    );
    Ok(bands)
}

pub fn write(path: &Path, samples: &[Sample]) -> Result<()> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(header().split(','))?;
    for Sample { hours, stations, visibility } in samples {
        let Visibility { uv, value, sigma } = visibility;
        writer.serialize((hours, stations, uv, value.norm(), value.arg().to_degrees(), sigma))?;
    }
    Ok(cube_nufft::io::write_whole(path, &writer.into_inner()?)?)
}

fn header() -> String {
    format!("#{}", COLUMNS.join(","))
}

/// The reader's own count stops short of the line ends that it skips before a row.
fn line_of(row: &StringRecord, text: &str) -> usize {
    let from = row.position().map_or(0, |position| position.byte() as usize);
    let start = text.len() - text[from..].trim_start_matches(['\r', '\n']).len();
    text[..start].replace("\r\n", "\n").matches(['\r', '\n']).count() + 1
}

fn take_row(row: &StringRecord, tables: &mut Vec<Table>) -> Result<()> {
    let Some(first) = row.iter().find(|field| !field.is_empty()) else { return Ok(()) };
    if row.iter().any(|field| field.to_lowercase().contains("(lambda)")) {
        tables.push(Table::new(row)?);
    } else if let Some(table) = tables.last_mut() {
        if !first.starts_with('#') {
            table.push(row)?;
        }
    } else {
        let is_title = first.parse::<f64>().is_err();
        ensure!(is_title, "expected the header `{}` before any data, found `{first}`", header());
    }
    Ok(())
}

struct Table {
    /// The place in a row of each of `COLUMNS`.
    places: Vec<usize>,
    width: usize,
    samples: Vec<Sample>,
    seen: HashSet<(u64, [String; 2])>,
}

impl Table {
    fn new(names: &StringRecord) -> Result<Self> {
        let place = |column: &str| {
            let named =
                |name: &str| name.trim_start_matches(['#', ' ']).eq_ignore_ascii_case(column);
            names.iter().position(named).with_context(|| {
                let found = Vec::from_iter(names).join(",");
                format!("expected `{column}` among columns separated by commas, found `{found}`")
            })
        };
        let places = COLUMNS.into_iter().map(place).collect::<Result<_>>()?;
        Ok(Self { places, width: names.len(), samples: Vec::new(), seen: HashSet::new() })
    }

    fn push(&mut self, row: &StringRecord) -> Result<()> {
        let fits = self.places.iter().all(|&place| place < row.len())
            && row.iter().skip(self.width).all(str::is_empty);
        ensure!(fits, "expected {} fields separated by commas, found {}", self.width, row.len());
        let field = |column: usize| &row[self.places[column]];
        let number = |column: usize, expected: &str, allowed: fn(f64) -> bool| {
            let (name, text) = (COLUMNS[column], field(column));
            let value =
                text.parse().ok().filter(|&value: &f64| value.is_finite() && allowed(value));
            value.with_context(|| format!("expected {expected} for `{name}`, found `{text}`"))
        };
        let finite = |column| number(column, "a finite number", |_| true);

        let hours = number(0, "decimal hours", |_| true)?;
        let [from, to] = [1, 2].map(|column| field(column).to_uppercase());
        let is_code =
            |name: &str| !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric());
        ensure!(
            is_code(&from) && is_code(&to) && from != to,
            "expected two different stations, in letters and digits, found {from:?} and {to:?}"
        );
        let amplitude = number(5, "a number, 0 or more,", |value| value >= 0.0)?;
        let visibility = Visibility {
            uv: [finite(3)?, finite(4)?],
            value: Complex::from_polar(amplitude, finite(6)?.to_radians()),
            sigma: number(7, "a positive number", |value| value > 0.0)?,
        };
        let sample = Sample::new(hours, [from, to], visibility);
        ensure!(
            self.seen.insert((hours.to_bits(), sample.stations.clone())),
            "expected one row for {} at {hours} h, found a second; give each band its own file",
            sample.stations.join("-")
        );
        self.samples.push(sample);
        Ok(())
    }
}
