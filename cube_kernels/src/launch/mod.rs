//! The one seam through which kernels reach a device.
//!
//! Every kernel takes read-only slices, then writable slices, then one struct of `u32` scalars,
//! then one compile-time value. Any runtime that can pass pointers and integers can launch them.

mod client;
#[cfg(feature = "cuda")]
pub mod cuda;
mod kernel;

use std::cell::RefCell;
use std::sync::Arc;

use cubecl::InfoBuilder;
use cubecl::prelude::*;
use cubecl::server::MetadataBindingInfo;

pub use kernel::Kernel;

use crate::Precision;

/// A failure that the device reported.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct DeviceError(pub String);

/// The run-time arguments of one launch, in the kernel's order.
pub struct Arguments<'a, B> {
    /// Buffers that the kernel only reads. Those that this form of it does not use are not bound.
    pub reads: &'a [Option<&'a B>],
    /// Likewise, those that it writes, and may read.
    pub writes: &'a [Option<&'a B>],
    /// The fields of the kernel's struct of scalars.
    pub scalars: &'a [u32],
}

impl<B> Arguments<'_, B> {
    /// The buffers that are bound, in order.
    pub fn buffers(&self) -> impl Iterator<Item = &B> {
        self.reads.iter().chain(self.writes).flatten().copied()
    }

    /// The scalars and the buffers' lengths, laid out as a kernel reads them.
    fn info(&self) -> MetadataBindingInfo {
        thread_local! {
            /// Kept for its allocations.
            static BUILDER: RefCell<InfoBuilder> = RefCell::default();
        }
        BUILDER.with_borrow_mut(|info| {
            // No kernel asks a slice for its length, but the layout has a place for it.
            for _ in self.buffers() {
                info.metadata.register_buffer(u32::MAX.into(), AddressType::U32);
            }
            info.scalars.push_raw(bytemuck::cast_slice(self.scalars), ElemType::Index);
            info.finish(AddressType::U32)
        })
    }
}

/// A device that holds buffers and runs CubeCL kernels on them in order.
pub trait Launcher: Clone + Send + Sync + 'static {
    /// Device memory; clones share it, and it outlives every launch that uses it.
    type Buffer: Clone + Send + Sync + 'static;

    /// The device's limits and features.
    fn properties(&self) -> &DeviceProperties;
    /// Those and the compiler target's properties, for a kernel to keep.
    fn target(&self) -> (Arc<DeviceProperties>, Arc<TargetProperties>);
    /// Whether kernels are compiled as CUDA, and so may hold inline PTX.
    fn is_cuda(&self) -> bool;
    /// Whether it is an H100 or H200. Other generations lack some of the instructions that kernels
    /// then use, or have tensor cores that are too slow for them.
    fn is_hopper(&self) -> bool {
        self.is_cuda() && self.properties().identity.fingerprint == "ptx_sm90"
    }
    /// Whether an atomic is only that. CubeCL's SPIR-V makes each a fence too, which takes many times
    /// as long.
    fn has_relaxed_atomics(&self) -> bool {
        true
    }
    /// Reserves uninitialised memory.
    fn allocate(&self, bytes: usize) -> Self::Buffer;
    /// Says that the next buffers, which will be held together, have this many bytes in all.
    fn expect(&self, _bytes: usize) {}
    /// Copies host memory to the device.
    fn upload(&self, bytes: &[u8]) -> Self::Buffer;
    /// Waits for `buffer` and copies it to the host.
    fn download(&self, buffer: &Self::Buffer) -> Result<Vec<u8>, DeviceError>;
    /// `buffer` without its first `bytes`, which are a multiple of the device's alignment.
    fn skip(&self, buffer: &Self::Buffer, bytes: usize) -> Self::Buffer;
    /// Queues `kernel`. A failure must surface when a buffer that it writes is read.
    ///
    /// # Safety
    /// Nothing is bounds-checked: with these arguments the kernel must stay inside its buffers.
    unsafe fn launch(
        &self,
        kernel: Kernel,
        cubes: [u32; 3],
        arguments: Arguments<'_, Self::Buffer>,
    );
}

/// The complex values of a buffer from one of them on.
pub struct Span<'a, B> {
    /// The whole buffer.
    pub buffer: &'a B,
    /// How many complex values to pass over.
    pub start: usize,
    /// The distance between values, in values. Burn pads each `f32` pair to two on CUDA; outputs
    /// are never padded.
    pub spacing: usize,
}

impl<B> Clone for Span<'_, B> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B> Copy for Span<'_, B> {}

impl<'a, B> Span<'a, B> {
    /// All of a buffer that has no padding.
    pub fn whole(buffer: &'a B) -> Self {
        Self { buffer, start: 0, spacing: 1 }
    }

    /// Splits `start` into a binding offset and a small remainder, so that kernels index with 32
    /// bits however large the buffer is.
    pub(crate) fn bind<L>(&self, launcher: &L, precision: Precision) -> (B, usize)
    where
        L: Launcher<Buffer = B>,
    {
        let alignment = launcher.properties().memory.alignment.max(256) as usize;
        let start = self.start * self.spacing;
        let remainder = start % (alignment / precision.complex_bytes());
        let bytes = (start - remainder) * precision.complex_bytes();
        (launcher.skip(self.buffer, bytes), remainder)
    }
}

/// Units per cube for kernels with no reason to choose: the most that every device allows.
pub(crate) const UNITS: usize = 256;

/// The most units for kernels that gain from more. CubeCL reports the adapter's limit on wgpu, so a
/// device that was opened with WebGPU's least shared memory is taken to have its least units too.
pub fn most_units(properties: &DeviceProperties) -> usize {
    let hardware = &properties.hardware;
    let wanted = if hardware.max_shared_memory_size > 16 << 10 { 2 * UNITS } else { UNITS };
    wanted.min(hardware.max_units_per_cube as usize)
}

/// How many processors the device has, or else about as many as a large GPU.
pub fn processors(properties: &DeviceProperties) -> usize {
    properties.hardware.num_streaming_multiprocessors.unwrap_or(128) as usize
}

/// Lays `cubes` out within the device's limit per axis. Kernels ignore the few extra ones.
pub(crate) fn cube_grid(properties: &DeviceProperties, cubes: usize) -> [u32; 3] {
    let rows = cubes.div_ceil(properties.hardware.max_cube_count.0 as usize);
    [cubes.div_ceil(rows) as u32, rows as u32, 1]
}

/// The cube's position, counted from the last one.
#[cube]
pub(crate) fn cube_from_last() -> usize {
    max(CUBE_COUNT, CUBE_POS + 1) - (CUBE_POS + 1)
}

/// An index, in a form that shows the compiler that adding another cannot overflow.
#[cube]
pub(crate) fn narrow(index: usize) -> usize {
    index & 0x7fff_ffff
}

/// Declares a kernel's struct of scalars, which the host fills in as `usize`.
macro_rules! scalars {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $field:ident),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(CubeType, Clone, Copy)]
        #[expand(derive(Clone, Copy))]
        pub(crate) struct $name { $($(#[$about])* pub $field: usize),+ }

        impl $name {
            pub(crate) fn encode(&self) -> impl AsRef<[u32]> + use<> {
                [$(u32::try_from(self.$field).expect("sizes are checked before launch")),+]
            }
        }

        impl LaunchArg for $name {
            type RuntimeArg = Self;
            type CompilationArg = ();

            fn register(scalars: Self, launcher: &mut KernelLauncher) {
                $(<usize as LaunchArg>::register(scalars.$field, launcher);)+
            }

            fn expand((): &(), builder: &mut KernelBuilder) -> Self::ExpandType {
                Self::ExpandType { $($field: <usize as LaunchArg>::expand(&(), builder)),+ }
            }
        }
    };
}

/// Launches a kernel, for the given precision if it is generic over one. Needs an `unsafe` block.
/// A buffer after the first may be an `Option`, and none if the kernel then leaves it alone.
macro_rules! launch {
    ($launcher:expr, $module:ident::$kernel:ident[$precision:expr], $($rest:tt)+) => {
        match $precision {
            $crate::Precision::F32 => launch!($launcher, $module::$kernel<f32>, $($rest)+),
            $crate::Precision::F64 => launch!($launcher, $module::$kernel<f64>, $($rest)+),
        }
    };
    (
        $launcher:expr, $kernel:ty, cubes: $cubes:expr, units: $units:expr,
        reads: [$($read:expr),*], writes: [$($write:expr),+], $scalars:expr, $spec:expr $(,)?
    ) => {{
        let (launcher, cubes) = ($launcher, $cubes);
        if cubes > 0 {
            let properties = launcher.properties();
            let reads: &[Option<&_>] = &[$($read.into()),*];
            let writes: &[Option<&_>] = &[$($write.into()),+];
            let absent = reads.iter().chain(writes).rfold(0u8, |bits, it| 2 * bits + u8::from(it.is_none()));
            // A kernel keeps its device's properties alive, so their address is never another's.
            let key = (std::ptr::from_ref(properties).addr(), $units as u32, absent, $spec);
            let kernel = $crate::Kernel::get(key, |(_, units, absent, spec)| {
                let (units, (properties, target)) = (CubeDim::new_1d(units).into(), launcher.target());
                // An alias of the first buffer takes no binding.
                let mut aliases = (0..).map(|place| (absent >> place & 1 == 1).then_some(0));
                <$kernel>::new(
                    KernelSettings::new(units, ExecutionMode::Unchecked, AddressType::U32),
                    properties,
                    target,
                    $(launch!(@slice $read, aliases),)*
                    $(launch!(@slice $write, aliases),)+
                    (),
                    spec,
                )
            });
            let scalars = $scalars.encode();
            let arguments = $crate::Arguments { reads, writes, scalars: scalars.as_ref() };
            launcher.launch(kernel, $crate::launch::cube_grid(properties, cubes), arguments);
        }
    }};
    (@slice $buffer:expr, $aliases:ident) => { BufferCompilationArg { inplace: $aliases.next().flatten() } };
}

pub(crate) use {launch, scalars};
