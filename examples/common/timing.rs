//! Timing as the scorecard does it.

use std::time::Instant;

use anyhow::Result;

const BURST_MILLISECONDS: f64 = 10.0;

/// Milliseconds a call: the median over five bursts of back-to-back calls, each ended by a sync.
pub fn median_ms<T>(
    sync: impl Fn() -> Result<()>,
    mut work: impl FnMut() -> Result<T>,
) -> Result<f64> {
    let mut burst = |calls: usize| -> Result<f64> {
        sync()?;
        let start = Instant::now();
        // Burn runs a custom op whether or not its result is used.
        for _ in 0..calls {
            std::hint::black_box(work()?);
        }
        sync()?;
        Ok(start.elapsed().as_secs_f64() * 1e3 / calls as f64)
    };
    burst(2)?;
    let calls = ((BURST_MILLISECONDS / burst(1)?) as usize).clamp(1, 200);
    let mut times = (0..5).map(|_| burst(calls)).collect::<Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times[2])
}
