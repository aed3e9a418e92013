//! Scans that are Cartesian along one axis, with the same points in each partition.

use super::encoding::checked_maps;
use super::{Linear, Operator, any_then, check_axes, fused};
use crate::tensor::{DynTensor, Holds, Transform, with_items};
use crate::{Error, FftOptions, Options, Result};

impl<T: DynTensor> Operator<T> {
    /// SENSE for a stack of stars or of spirals: an FFT along the image's first axis, and the plan's
    /// type 2 in each partition. It takes `[items, Z, N.., 2]` to `[items, coils, partitions, M, 2]`,
    /// with `maps` of `[items, coils, Z, N.., 2]`.
    ///
    /// `partitions` are the frequencies that were measured, from `-⌊Z/2⌋` to `⌈Z/2⌉ - 1`, in the
    /// order of the data. The FFT has the plan's sign, order and scaling, so the result is that of
    /// [`Self::sense`] on [`trajectory::stack`](crate::trajectory::stack).
    ///
    /// ```
    /// # #[cfg(feature = "burn")] {
    /// # use burn::tensor::{Device, Distribution, Tensor};
    /// # use cube_nufft::Options;
    /// # use cube_nufft::burn::{Operator, Plan};
    /// # let device = Device::flex();
    /// # let points = Tensor::<2>::random([300, 2], Distribution::Uniform(-3.0, 3.0), &device);
    /// // Four coils, and every second one of six partitions.
    /// let maps = Tensor::<6>::ones([1, 4, 6, 16, 16, 2], &device);
    /// let plane = Plan::new(points, &[16, 16], Options::new())?;
    /// let scan = Operator::stack_of_stars(&plane, maps, &[-2, 0, 2])?;
    ///
    /// let samples: Tensor<5> = scan.forward(Tensor::<5>::ones([1, 6, 16, 16, 2], &device))?;
    /// assert_eq!(samples.dims(), [1, 4, 3, 300, 2]);
    /// # }
    /// # Ok::<(), cube_nufft::Error>(())
    /// ```
    pub fn stack_of_stars<M>(plan: &T::Plan, maps: M, partitions: &[isize]) -> Result<Self>
    where
        T: Holds<M>,
    {
        let maps: T = checked_maps(plan, maps, 1)?;
        let Options { sign, order, unitary, .. } = plan.options();
        let depth = maps.shape()[2];
        let range = -(depth as isize / 2)..(depth as isize + 1) / 2;
        let refusal = |found: String| {
            Error::value("partitions", format!("distinct frequencies in {range:?}"), found)
        };
        if partitions.is_empty() {
            return Err(refusal("none".into()));
        }
        let (mut measured, mut sources) = (Vec::new(), vec![partitions.len(); depth]);
        for (source, &frequency) in partitions.iter().enumerate() {
            if !range.contains(&frequency) {
                return Err(refusal(frequency.to_string()));
            }
            let index = (frequency + (order.origin(depth) + depth) as isize) as usize % depth;
            if std::mem::replace(&mut sources[index], source) < source {
                return Err(refusal(format!("{frequency} twice")));
            }
            measured.push(index);
        }
        let options = FftOptions { sign: -sign, order, unitary };
        Ok(Self::new(Partitions { maps, measured, sources, options }).then(&Self::nufft(plan)))
    }
}

/// From a volume to each coil's measured partitions.
#[derive(Clone)]
struct Partitions<T> {
    maps: T,
    /// Where the FFT has each partition.
    measured: Vec<usize>,
    /// The partition at each index of the FFT, or one past the last.
    sources: Vec<usize>,
    options: FftOptions,
}

impl<T: DynTensor> Partitions<T> {
    fn checked(&self, what: &'static str, values: T, axes: &[usize]) -> Result<T> {
        check_axes(what, &values, &self.maps, any_then(0, axes))?;
        with_items(what, values, self.maps.shape()[0])
    }
}

impl<T: DynTensor> Linear<T> for Partitions<T> {
    fn forward(&self, image: T) -> Result<T> {
        let shape = self.maps.shape();
        let image = self.checked("image", image, &shape[2..shape.len() - 1])?;
        fused::to_coils(image, &self.maps)?.fft(&[2], self.options)?.select(2, &self.measured)
    }

    fn adjoint(&self, planes: T) -> Result<T> {
        let mut shape = self.maps.shape();
        shape[2] = self.measured.len();
        let planes = self.checked("partitions", planes, &shape[1..shape.len() - 1])?;
        (shape[0], shape[2]) = (planes.shape()[0], 1);
        let missing = planes.zeros(&shape)?;
        let all = T::concat(vec![planes, missing], 2)?.select(2, &self.sources)?;
        fused::from_coils(all.fft(&[2], self.options.sign(-self.options.sign))?, &self.maps)
    }

    fn is_tracked(&self) -> bool {
        self.maps.is_tracked()
    }

    fn detached(&self) -> Operator<T> {
        Operator::new(Self { maps: self.maps.detached(), ..self.clone() })
    }
}
