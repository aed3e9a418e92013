//! The GPU engine on the buffers of Burn's CubeCL backend.

use burn::backend::DispatchTensor;
use burn::tensor::{DType, Tensor};
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{Cube, CubeBackend};
use cube_nufft_kernels::Launcher;
use cubecl::prelude::Client;
use cubecl::server::Handle;

use super::ops::serve_with;
use crate::Result;
use crate::engine::gpu::{Gpu, Rows};
use crate::tensor::{Request, Shared, Task};

pub(super) fn plan(
    request: Request<'_>,
    launcher: Client,
    dtype: DType,
    clouds: Vec<DispatchTensor>,
) -> Result<Shared> {
    // This waits for Burn to queue the kernels that make the points, and not for them to run.
    let resolve = |cloud| {
        let lazy = Tensor::<1>::from_dispatch(cloud)
            .try_into_primitive::<Cube>()
            .expect("the device is CubeCL's");
        rows(lazy.client.clone().resolve_tensor_float::<CubeBackend>(lazy))
    };
    request.on_gpu(
        Gpu::new(launcher, dtype == DType::F64),
        &Vec::from_iter(clouds.into_iter().map(resolve)),
    )
}

fn run(task: &Task, inputs: Vec<CubeTensor>) -> CubeTensor {
    let (client, device, dtype) =
        (inputs[0].client.clone(), inputs[0].device.clone(), inputs[0].dtype);
    let bytes = task.shape.iter().product::<usize>() * dtype.size();
    let grids = 2 * task.grids_len::<Client>() * dtype.size();
    // Pages that are sized for the output hold the outputs of many calls with no waste.
    if grids > bytes {
        client.expect(bytes + grids);
    }
    let output = client.allocate(bytes);
    task.run_on_gpu(
        &Gpu::new(client.clone(), dtype == DType::F64),
        &Vec::from_iter(inputs.into_iter().map(rows)),
        output.clone(),
    );
    CubeTensor::new_contiguous(client, device, task.shape.clone().into(), output, dtype)
}

serve_with!(CubeBackend, CubeTensor, run);

/// The rows along the last axis, copied only if they are not evenly spaced. On CUDA, Burn pads
/// short rows to 16 bytes.
fn rows(tensor: CubeTensor) -> Rows<Handle> {
    let (shape, strides) = (tensor.meta.shape(), tensor.meta.strides());
    let (row, rank) = (shape[shape.num_dims() - 1], shape.num_dims());
    let spaced = |stride: usize| {
        let expected = |axis: usize| stride * shape[axis + 1..rank - 1].iter().product::<usize>();
        strides[rank - 1] == 1
            && (0..rank - 1).all(|axis| shape[axis] == 1 || strides[axis] == expected(axis))
    };
    if shape.contains(&0) {
        Rows { buffer: tensor.handle, stride: row }
    } else if spaced(4) {
        Rows { buffer: tensor.handle, stride: 4 }
    } else {
        Rows { buffer: into_contiguous(tensor).handle, stride: row }
    }
}
