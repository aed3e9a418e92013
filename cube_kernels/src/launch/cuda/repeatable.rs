//! A kernel's CUDA source is its key in NVRTC's cache, so it must come out the same every time. CubeCL
//! names the arrays in shared memory in the order of a hash map, unless it finds them already laid out.

use cubecl::ir::prelude::{
    Analysis, AnalysisManager, IRRewriter, OneResultInterface, Op, Recorder, Rewriter, Typed,
};
use cubecl::prelude::{CubeKernel, KernelDefinition};
use cubecl_opt::SharedLiveness;
use cubecl_opt::passes::alloc_shared_memory::{AllocSharedOp, SliceSharedOp};

/// `kernel`'s definition, with its shared arrays as parts of one block.
pub(super) fn define(kernel: &dyn CubeKernel) -> KernelDefinition {
    let definition = kernel.define();
    let function = definition.body.state().entry_func;
    let context = definition.body.ctx_mut();
    let layout =
        SharedLiveness::compute(function.get_operation(), context, &mut AnalysisManager::default());
    let mut arrays =
        Vec::from_iter(layout.expect("it only reads declarations").allocations.into_values());
    arrays.sort_by_key(|array| array.offset);
    let Some(last) = arrays.last() else { return definition };

    let alignment = arrays.iter().fold(1, |most, array| array.smem.alignment.max(most));
    let block = AllocSharedOp::new(context, last.end(context), alignment);
    block.get_operation().insert_at_front(function.get_entry_block(context), context);
    for array in arrays {
        let (kind, whole) = (array.value.get_type(context), block.get_result(context));
        let part =
            SliceSharedOp::new(context, kind, whole, array.offset, array.value_ty).get_operation();
        let declared = array.value.defining_op().expect("an array is declared");
        part.insert_before(context, declared);
        IRRewriter::<Recorder>::default().replace_operation(context, declared, part);
    }
    definition
}
