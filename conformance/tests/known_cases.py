"""For each known failure, a few cases that show it on PyTorch and are safe to run in-process."""

from functools import cache

from known_programs import PROGRAMS
from written import case_of

from gradspec.cases.suite import Selection

CASE_IDS = {
    "celu-slope-in-float32": ["ops/celu/t2x3,alpha=0.901/options=inexact"],
    "loss-gradient-overflows-float16": [
        "ops/gaussian_nll_loss/t199,t199,t199,full=True,reduction=none/values=wide,dtype=float16",
        "ops/binary_cross_entropy/t199,t199,weight=t199,reduction=none/values=subnormal,dtype=float16",
    ],
    "logaddexp-second-gradient-overflows": ["ops/logaddexp/t2x3,t2x3/values=tails,dtype=float32"],
    "attention-hides-a-nan-query": [
        "ops/scaled_dot_product_attention/t1x2x2x4,t1x2x3x4,t1x2x3x4/values=last-nan,dtype=float32"
    ],
    "margin-loss-of-a-nan-score": [
        "ops/multi_margin_loss/t4x3,i4,weight=t3,p=2/values=last-nan,dtype=float32",
        "ops/multilabel_margin_loss/t11x13,labels11x13/values=last-nan,dtype=float32",
    ],
    "distance-from-nan": [
        "ops/cdist/t2x3,t2x3,p=inf/values=last-nan,dtype=float32",
    ],
    "inverse-root-of-minus-zero": ["ops/pow/t199,-0.5/values=special,dtype=float32"],
    "ldexp-of-a-negative-integer": ["ops/ldexp/t2x3,t2x3/dtype=mixed-int-last"],
    "matrix-exp-of-a-permuted-batch": ["ops/matrix_exp/t2x2x1x2x3x3/rank=high,x=channels-last"],
    "eig-gradient-of-the-vectors-alone": ["ops/linalg.eig/tracked3x3/values=huge/mode=partial"],
    "complex-value-of-real-factors": [
        "ops/addcdiv/t2x3,t2x3,t2x3,value=(1.5-0.75j)/dtype=complex-real"
    ],
    "logit-at-minus-zero": ["ops/logit/t2x3/values=minus-zero"],
    "view-of-a-lazy-tensor-under-two-transforms": [
        "ops/select/t3x4,-1,1/x=conjugated,dtype=complex128/mode=jvp-jvp"
    ],
    "written-complex-view-under-func-vjp": ["ops/fft.ihfft/t5/overwrite=result/mode=vmap"],
    "tangent-of-a-real-base-to-a-complex-power": [
        f"ops/pow/{call}/dtype=real-complex/mode={mode}"
        for call in ("t,t3", "t2x3,(1.5-0.75j)")
        for mode in ("jvp", "jvp-jvp", "jvp-vjp")
    ],
    "tangent-of-a-complex-base-to-a-real-power": [
        f"ops/pow/{call}/mode={mode}"
        for call in ("t,t3/dtype=complex-real", "(1.5-0.75j),t2x3/dtype=real-complex")
        for mode in ("jvp", "jvp-jvp", "jvp-vjp")
    ],
    "addr-tangent-with-a-wider-0-d-input": [
        f"ops/addr/t,t2,t3/dtype=real-complex/mode={mode}" for mode in ("jvp", "jvp-jvp")
    ],
    "real-tangent-of-a-complex-result": ["ops/rsub/t2x3,(1.5-0.75j)/dtype=real-complex/mode=jvp"],
    "gradient-from-the-other-side-of-a-cut": ["ops/asin/t131/values=axes,dtype=complex128"],
    "index-add-with-a-complex-alpha": [
        "ops/index_add/t3x4,-1,i3,t3x3,alpha=(1.5-0.75j)/dtype=complex128"
    ],
    "complex-write-skips-the-refusal": ["ops/silu/t2x3/form=flag,x=conjugated,dtype=complex128"],
    "cholesky-gradient-is-not-hermitian": ["ops/linalg.cholesky/definite3x3/dtype=complex128"],
    "polar-at-zero": ["ops/polar/t2x3,t2x3/values=one-zero"],
    "stft-of-an-expanded-input": [
        "ops/stft/t2x9,4,hop_length=2,window=t4,center=False,return_complex=True/x=expanded"
    ],
    "complex-power-of-zero": ["ops/pow/t2x3,t2x3/values=one-zero,dtype=complex128"],
    "complex-svd-gradient-grows-with-the-matrix": ["ops/linalg.svd/invertible9x9/dtype=complex128"],
    "complex-det-second-gradient-if-singular": ["ops/linalg.det/singular3x3/dtype=complex128"],
    "complex-exponential-overflows-inside": ["ops/sigmoid/t2x3/values=huge,dtype=complex128"],
    "real-operand-of-a-complex-result": ["ops/where/bool2x3,t2x3,t2x3/dtype=complex-real"],
    "phase-check-of-a-large-matrix": ["ops/linalg.eigh/symmetric3x3/values=huge,dtype=complex64"],
    "complex-logsumexp-of-a-large-phase": [
        "ops/logsumexp/t2x3x4,dim=-1/values=huge,dtype=complex128"
    ],
    "complex64-renorm-by-the-largest-element": [
        "ops/renorm/t2x3,p=inf,dim=0,maxnorm=2.25/dtype=complex64"
    ],
    "several-outs-with-a-conjugate-bit": [
        "ops/linalg.qr/invertible3x3/form=out-conjugated,dtype=complex128"
    ],
    "out-of-a-transform-accepts-tracked-arguments": ["ops/fft.ihfft/t3x4/form=out-tracked"],
    "ihfftn-over-one-dimension-ignores-out": ["ops/fft.ihfftn/t5/form=out"],
    "mean-overflows-float16": ["ops/nanmean/t3x16387,dim=-1/size=large,values=vast,dtype=float16"],
    "logcumsumexp-of-a-masked-start": [
        "ops/logcumsumexp/t2x3x4,dim=-1/values=masked,dtype=float32"
    ],
    "multi-margin-gradient-of-many-classes": [
        "ops/multi_margin_loss/t3x16387,i3,weight=t16387,reduction=sum/size=large,dtype=float32"
    ],
    "local-response-norm-squares-in-float16": [
        "ops/local_response_norm/t2x4x3,size=3/values=vast,dtype=float16"
    ],
    "attention-with-more-keys-than-values": [
        "ops/scaled_dot_product_attention/t1x2x2x4,t1x2x3x4,t1x2x3x4/invalid=near-z-dim2-longer"
    ],
    "backward-overflows-float16": ["ops/norm/t2x3x4,p=3/values=minute,dtype=float16"],
    "vmap-ctc-loss": ["ops/ctc_loss/t4x2x3,i2x2,(4,3),(1,2),2/plain/mode=vmap"],
    "ctc-misreads-strided-targets": ["ops/ctc_loss/t4x2x3,labels3,(4,3),(1,2),2/y=strided"],
    "fractional-pool-of-one-ratio": [
        "ops/fractional_max_pool2d/t1x2x5x7,2,output_ratio=0.5,_random_samples=shifts1x2x2/plain"
    ],
    "fractional-pool-of-an-empty-window": [
        "ops/fractional_max_pool2d/t1x2x5x7,0,output_size=1,_random_samples=shifts1x2x2/options=reordered"
    ],
    "ctc-gradient-assumes-log-softmax": ["ops/ctc_loss/t4x2x3,i2x2,(4,3),(1,2),2/plain"],
    "ctc-labels-are-not-checked": [
        "ops/ctc_loss/t4x2x3,i2x2,(4,3),(1,2),2/invalid=index-out-of-range"
    ],
    "saturated-gradient": ["ops/sigmoid/t199/values=wide", "ops/tanh/t2x3/values=large"],
    "cancelled-value": ["ops/special.ndtr/t199/values=wide"],
    "cross-entropy-of-a-confident-logit": [
        "ops/binary_cross_entropy_with_logits/t199,t199,reduction=none/values=wide"
    ],
    "square-out-of-range": ["ops/asinh/t199/values=extreme"],
    "tanh-gelu-of-a-huge-input": ["ops/gelu/t199,approximate=tanh/values=extreme"],
    "hyperbolic-overflows-early": ["ops/cosh/t199/values=wide,dtype=float32"],
    "scaled-product-out-of-range": [
        "ops/addcmul/t199,t199,t199,value=1000/values=extreme,dtype=float32"
    ],
    "addcdiv-squares-its-divisor": ["ops/addcdiv/t199,t199,t199/values=extreme"],
    "round-overflows": ["ops/round/t199,decimals=1/values=extreme"],
    "remainder-of-a-huge-quotient": ["ops/fmod/t199,t199/values=extreme"],
    "frexp-gradient-in-float32": ["ops/frexp/t199/values=extreme"],
    "polygamma-underflows-in-bfloat16": ["ops/polygamma/2,t199/values=wide,dtype=bfloat16"],
    "long-sum-in-half-precision": [
        "ops/put/t3,i32771,t32771,accumulate=True/size=large,dtype=float16"
    ],
    "long-gradient-sum-in-half-precision": ["ops/take/t3,i32771/size=large,dtype=float16"],
    "gradient-of-many-windows-in-half-precision": [
        "ops/embedding_bag/i16387x3,t5x3,mode=max/size=large,dtype=bfloat16",
        "ops/avg_pool2d/t1x2x129x131,kernel_size=33,stride=1/size=large,dtype=bfloat16",
    ],
    "logit-holds-eps-in-float16": ["ops/logit/t2x3,eps=2e-12/values=zeros,dtype=float16"],
    "svd-squares-its-singular-values": [
        "ops/linalg.svd/invertible2x2/values=enormous,options=resized,dtype=float32"
    ],
    "histc-counts-in-half-precision": [
        "ops/histc/t32771,bins=4,min=-2,max=2/size=large,dtype=float16"
    ],
    "label-smoothing-overflows-float16": [
        "ops/cross_entropy/t3x16387,i3,weight=t16387,label_smoothing=0.25/size=large,dtype=float16"
    ],
    "empty-call-is-not-checked": ["ops/cummax/t0x3,dim=-1/invalid=empty-dim=2"],
    "parameter-of-another-rank": [
        "ops/nll_loss.2d/t2x3x2x2,i2x2x2,weight=t3/invalid=near-z-leading-1"
    ],
    "hardtanh-in-place-with-crossed-bounds": [
        "ops/hardtanh/t2x3,min_val=2.0,max_val=1.0/options=reordered,form=inplace"
    ],
    "lu-unpack-of-too-many-pivots": ["ops/lu_unpack/t3x3,pivots3/invalid=near-x-last-1"],
    "unpool-into-nothing": ["ops/max_unpool1d/t2x2x3,i2x2x3,2,2,3/options=reordered"],
    "median-along-an-expanded-dimension": ["ops/median/t2x3x4,dim=0/x=expanded"],
    "vector-product-into-a-strided-out": [
        "ops/linear/t3,t4x3,t4/form=out-strided",
        "ops/matmul/t3,t3x2/form=out-strided",
    ],
    "avg-pool3d-into-a-strided-out": [
        "ops/avg_pool3d/t2x2x3x4x3,kernel_size=2/form=out-strided",
        "ops/avg_pool3d/t2x2x3x4x3,kernel_size=2,divisor_override=-2/form=out-strided",
    ],
    "gelu-into-a-strided-out": ["ops/gelu/t2x3/form=out-strided,dtype=float32"],
    "causal-attention-without-a-positive-scale": [
        "ops/scaled_dot_product_attention/t1x2x2x4,t1x2x3x4,t1x2x3x4,is_causal=True,scale=0/plain"
    ],
    "margin-loss-of-an-empty-batch": [
        "ops/multi_margin_loss/t0x3,i0,weight=t3/plain",
        "ops/multilabel_margin_loss/t0x3,labels0x3,reduction=sum/plain",
    ],
    "addmv-with-an-empty-matrix": ["ops/addmv/t1,t0x3,t3/plain", "ops/addmv/t,t2x0,t0/plain"],
    "soft-margin-loss-overflows": [
        "ops/soft_margin_loss/t2x3,t2x3/values=huge",
        "ops/soft_margin_loss/t2x3,t2x3,reduction=none/values=huge",
    ],
    "erf-of-tiny-bfloat16": ["ops/erf/t2x3/values=tiny,dtype=bfloat16"],
    "integer-tensor-requires-grad": [
        "ops/eq/t2x3,t2x3/form=inplace,dtype=mixed-int",
        "ops/setitem.basic/t3x4,(1:,1:3),t/dtype=mixed-int",
    ],
    "as-strided-scatter-gradient": [
        "ops/as_strided_scatter/t3x4,t2,(2),(2)/plain",
        "ops/as_strided_scatter/t3x4,t0x2,(0,2),(1,1)/cotangent=strided",
    ],
    "as-strided-scatter-source-gradient": [
        "ops/as_strided_scatter/t3x4,t2,(2),(2)/x=transposed,tracked=y"
    ],
    "cholesky-solve-unread-triangle": ["ops/cholesky_solve/t3x3,upper3x3,upper=True/plain"],
    "cholesky-inverse-unread-triangle": ["ops/cholesky_inverse/lower3x3/plain"],
    "trace-of-a-tall-matrix": ["ops/trace/t4x2/plain"],
    "shrink-by-zero": [
        "ops/hardshrink/t2x3,lambd=0/values=zeros",
        "ops/softshrink/t2x3,lambd=0/values=bounds",
    ],
    "clamp-below-equal-bounds": [
        "ops/clamp/t2x3,t2x3,t2x3/values=two-zeros",
        "ops/clamp/t2x1,t1x3,t1x3/same=yz",
    ],
    "cross-entropy-target-gradient": [
        "ops/binary_cross_entropy/t2x3,t2x3/values=one-zero,tracked=y"
    ],
    "batch-norm-strided-parameters": [
        "ops/batch_norm/t4x3,t3,t3,t3,t3,training=True/u=strided",
        "ops/batch_norm/t4x3,t3,t3,t3,t3,training=True/u=expanded",
    ],
    "batch-norm-bias-alone-second-gradient": [
        "ops/batch_norm/t2x3x2x2,t3,t3,None,t3,training=True/plain",
        "ops/batch_norm/t2x3x2x2,t3,t3,None,t3,training=True,eps=0.5/plain",
    ],
    "layer-norm-bias-alone-second-gradient": [
        "ops/layer_norm/t2x3,(3),None,t3/plain",
        "ops/layer_norm/t2x3,(3),None,t3,eps=0.5/plain",
    ],
    "embedding-frequency-second-gradient": [
        "ops/embedding/i2x2,t4x3,scale_grad_by_freq=True/x=expanded",
        "ops/embedding/i2x2,t1x1,scale_grad_by_freq=True/plain",
    ],
    "pow-mixed-derivative-at-zero-exponent": [
        "ops/pow/t2x3,t2x3/values=halves",
        "ops/pow/t2x3x1x2,t2x3x1x2/values=halves",
    ],
    "pow-second-derivative-at-zero": ["ops/pow/t2x3,t2x3/values=zeros,tracked=x"],
    "pow-second-derivative-at-zero-base": ["ops/pow/t2x3,t2x3/values=two-zeros,tracked=y"],
    "norm-second-derivative-at-zero": ["ops/norm/t2x3x4,p=-1/values=one-zero"],
    "euclidean-norm-second-derivative-at-zero": ["ops/dist/t2x3,t2x3/same=xy"],
    "lgamma-second-derivative-precision": [
        "ops/lgamma/t2x3/plain",
        "ops/lgamma/t5/cotangent=strided",
    ],
    "cross-entropy-second-derivative-precision": [
        "ops/binary_cross_entropy/t2x3,t2x3/plain",
        "ops/binary_cross_entropy/t2x3,t2x3/y=strided,values=bounds",
        "ops/binary_cross_entropy/t2x3,t2x3,t3/cotangent=strided",
    ],
    "write-to-an-expanded-target": [
        "ops/threshold/t2x3,threshold=1,value=-2/form=inplace,x=expanded",
        "ops/triu/t3x3/form=inplace,x=expanded",
    ],
    "addbmm-resizes-its-target": [
        "ops/addbmm/t4,t2x2x3,t2x3x4/form=inplace",
        "ops/addbmm/t,t2x2x3,t2x3x4/form=inplace",
    ],
    "solve-triangular-of-mixed-dtypes": [
        "ops/linalg.solve_triangular/dominant3x3,t3x4,upper=False/dtype=mixed"
    ],
    "addmv-of-mixed-dtypes": ["ops/addmv/t2,t2x3,t3/dtype=mixed"],
    "out-accepts-tracked-arguments": ["ops/scatter/t3x4,1,i3x2,2,reduce=add/form=out-tracked"],
    "out-of-a-copy-accepts-tracked-arguments": [
        "ops/slice_scatter/t3x4,t3x2,1,1,None,2/form=out-tracked",
    ],
    "nll-loss-of-permuted-scores": [
        "ops/nll_loss.2d/t2x3x2x2,i2x2x2,weight=t3/x=transposed",
        "ops/nll_loss.2d/t2x3x2x2,i2x2x2,weight=t3,ignore_index=-1/x=channels-last",
    ],
    "unpool-with-strided-indices": [
        "ops/max_unpool2d/t2x2x2x3,i2x2x2x3,2,2,0/y=transposed",
        "ops/max_unpool3d/t2x2x2x2x3,i2x2x2x2x3,2,2,0,output_size=(3,3,5)/y=strided",
    ],
    "max-pool3d-of-a-permuted-volume": [
        "ops/max_pool3d/t2x3x3x4,kernel_size=2/x=channels-last",
        "ops/max_pool3d/t2x3x1x3,kernel_size=2,padding=1/x=channels-last",
    ],
    "avg-pool3d-of-a-thin-volume": [
        "ops/avg_pool3d/t2x3x1x3,kernel_size=2,padding=1/plain",
        "ops/avg_pool3d/t2x3x1x3,kernel_size=2,padding=1/cotangent=strided",
    ],
    "old-view-taken-for-a-leaf": ["programs/in-place/pow/augmented,constant/1"],
    "same-elements-taken-for-an-overlap": ["programs/deep-chain/view_as/10"],
    "as-strided-scatter-assertion": [
        "ops/as_strided_scatter/t3x4,t2,(2),(2)/x=transposed",
        "ops/as_strided_scatter/t3x4,t0x2,(0,2),(1,1)/x=strided",
    ],
    "tracked-value-into-integers": [
        "ops/index_fill/t3x4,-1,i3,t/dtype=mixed-int",
        "ops/slice_scatter/t3x4,t3x2,1,1,None,2/dtype=mixed-int",
    ],
    "batched-product-into-a-strided-out": ["ops/matmul/t2x3x4,t4/form=out-strided"],
    "layer-norm-of-half-with-a-float-bias": ["ops/layer_norm/t2x3,(3),None,t3/dtype=mixed-half"],
    "addr-of-mixed-dtypes": [
        "ops/addr/t2x3,t2,t3/form=inplace,dtype=mixed",
        "ops/addr/t2x3,t2,t3/form=inplace,dtype=mixed-half",
    ],
    "mse-loss-of-mixed-dtypes": [
        "ops/mse_loss/t2x3,t2x3/dtype=mixed",
        "ops/mse_loss/t2x3,t2x3/dtype=mixed-half,tracked=y",
    ],
    "clamp-broadcast-bounds": [
        "ops/clamp/t3,t2x1,t/plain",
        "ops/clamp/t3,t2x1,t/cotangent=strided",
    ],
    "remainder-of-a-number": [
        "ops/remainder/1.5,t2x3/plain",
        "ops/remainder/1.5,t2x3/cotangent=strided",
    ],
    "dist-of-order-zero": ["ops/dist/t2x3,t2x3,p=0/plain", "ops/dist/t1,t1,p=0/plain"],
    "embedding-of-nothing-second-backward": [
        "ops/embedding/i0,t4x3/plain",
        "ops/embedding/i0,t4x3,scale_grad_by_freq=True/plain",
    ],
    "scatter-of-a-larger-source": [
        "ops/scatter/t3x4,-1,i3x3,t4x4/plain",
        "ops/scatter_add/t3x4,-1,i2x3,t3x4/plain",
    ],
    "index-fill-at-a-negative-index": [
        "ops/index_fill/t3x4,-1,i3,t/indices=negative",
        "ops/index_fill/t3x4,-1,i6,t/indices=negative",
    ],
    "tangent-of-a-target-that-is-an-operand": [
        "ops/pow/t2x3,t2x3/form=inplace,same=xy/mode=jvp",
        "ops/mul/t2x3,t2x3/form=inplace,same=xy/mode=jvp-jvp",
    ],
    "cholesky-inverse-tangent": [
        "ops/cholesky_inverse/lower3x3/plain/mode=jvp",
        "ops/cholesky_inverse/lower3x3/plain/mode=jvp-jvp",
    ],
    "as-strided-scatter-tangent": [
        "ops/as_strided_scatter/t3x4,t2,(2),(2)/x=transposed,tracked=y/mode=jvp"
    ],
    "atan2-tangent-at-the-origin": [
        "ops/atan2/t2x3,t3/form=inplace,x=transposed,y=strided,values=zeros,dtype=mixed,"
        "tracked=x/mode=jvp"
    ],
    "kl-div-tangent-at-a-zero-target": ["ops/kl_div/t,t,reduction=none/values=zeros/mode=jvp"],
    "cross-entropy-tangent-at-a-certain-input": [
        "ops/binary_cross_entropy/t2x3,t2x3/values=one-zero,tracked=x/mode=jvp"
    ],
    "tangent-in-an-operands-dtype": [
        "ops/norm/t2x3x4,dtype=float64/dtype=float32/mode=jvp",
        "ops/copy_/t2x3,t2x3/dtype=mixed,tracked=y/mode=jvp-jvp",
    ],
    "loss-gradient-tangent-in-an-operands-dtype": [
        "ops/mse_loss/t2x3,t2x3,reduction=none/dtype=mixed/mode=jvp-vjp"
    ],
    "old-view-of-a-tangent-taken-for-a-leaf": ["programs/deep-chain/gapped-windows/29/mode=jvp"],
    "masked-scatter-forward-over-reverse": [
        "programs/in-place/masked_scatter/inplace,plain/5/mode=jvp-vjp"
    ],
    "write-to-a-zero-tensor": [
        "ops/mse_loss/t2x1,t1x3/x=strided,y=strided,values=one-zero,dtype=float32,tracked=x,"
        "cotangent=strided/mode=jvp-vjp"
    ],
    "normalisation-third-gradient": [
        "ops/layer_norm/t2x3,(3),t3,t3/plain/mode=third",
        "ops/batch_norm/t2x3x2x2,t3,t3,t3,t3,training=True/plain/mode=third",
    ],
    "normalisation-second-tangent": [
        "ops/layer_norm/t2x3,(3),t3,t3/plain/mode=jvp-jvp",
        "ops/batch_norm/t2x3x2x2,t3,t3,t3,t3,training=True/plain/mode=jvp-jvp",
    ],
    "solve-second-tangent": ["ops/linalg.solve/invertible3x3,t3x4/plain/mode=jvp-jvp"],
    "householder-product-second-tangent": [
        "ops/linalg.householder_product/t4x3,t3/plain/mode=jvp-jvp"
    ],
    "norm-higher-derivatives-at-zero": [
        "ops/norm/t3x0,p=0.5/plain/mode=jvp-jvp",
        "ops/dist/t2x3,t2x3/same=xy/mode=third",
    ],
    "vmap-solve-with-a-shared-matrix": [
        "ops/linalg.solve/invertible3x3,t2x3x4/x=transposed/mode=vmap"
    ],
    "vmap-resize": ["programs/in-place/resize_/inplace,plain/1/mode=vmap"],
    "vmap-fill-with-an-own-element": ["programs/in-place/transpose/inplace,strided/2/mode=vmap"],
    "vmap-index-fill-of-a-shared-input": ["ops/index_fill/t2x3x4,2,i3,t/plain/mode=vmap"],
    "vmap-assignment-behind-a-slice": [
        "ops/setitem.advanced/t2x3x4,(1,:,i2),t3x2/x=expanded/mode=vmap"
    ],
    "vmap-masked-select-by-a-larger-mask": [
        "ops/masked_select/t4,bool3x4/form=method,x=expanded,y=expanded,values=huge,"
        "indices=all-true,cotangent=strided/mode=vmap"
    ],
    "vmap-as-strided-in-place": [
        "ops/as_strided/t3x4,(2),(2)/form=inplace,x=expanded/mode=vmap",
        "programs/as_strided_/row/square,history,write=base,returned=view/mode=vmap",
    ],
    "vmap-solve-with-fewer-dimensions": [
        "ops/linalg.solve/invertible2x3x3,t3/x=channels-last/mode=vmap"
    ],
    "vmap-lstsq-of-a-vector": ["ops/linalg.lstsq/invertible1x1,t1/plain/mode=vmap"],
    "vmap-promotes-a-number": [
        "ops/clamp/t2x3,t,t/x=transposed,values=halves,dtype=mixed,tracked=not-x,"
        "cotangent=transposed/mode=vmap"
    ],
    "vmap-scatter-of-mixed-dtypes": [
        "ops/slice_scatter/t3x4,t3x2,1,1,None,2/dtype=mixed/mode=vmap"
    ],
    "vmap-slice-scatter-bounds": ["ops/slice_scatter/t3x4,t3x0,-1,1,0,1/plain/mode=vmap"],
    "vmap-index-select-by-a-number": ["ops/index_select/t3x4,1,i/plain/mode=vmap"],
    "vmap-empty-index": ["ops/setitem.advanced/t3x4,(i0),1/plain/mode=vmap"],
    "vmap-of-a-0-d-sample": ["ops/topk/t,k=0/plain/mode=vmap", "ops/flip/t,(-1)/plain/mode=vmap"],
    "vmap-mean-loss-of-nothing": ["ops/smooth_l1_loss/t0x3,t0x3/plain/mode=vmap"],
    "vmap-to-channels-last": ["ops/to/t2x3x2x2,memory_format=channels_last/plain/mode=vmap"],
    "checkpoint-misses-a-stale-tensor": [
        "programs/mul_-itself/no-view/wide,history,write=base,saved-after=base/mode=checkpoint"
    ],
    "checkpoint-of-rrelu": ["ops/rrelu/t1,training=True/plain/mode=checkpoint"],
    "checkpoint-of-a-write-to-a-view": [
        "programs/exp_/flatten/square,history,write=view,saved-after=row/mode=checkpoint"
    ],
    "matrix-exp-in-half-precision": ["ops/matrix_exp/t1x1/dtype=float16"],
    "huber-loss-of-mixed-dtypes": ["ops/huber_loss/t1,t1/dtype=mixed-half"],
    "pixel-shuffle-of-nothing": ["ops/pixel_shuffle/t0x4x2x2,upscale_factor=2/plain"],
    "kron-out-keeps-its-version": ["ops/kron/t2x0,t2x0/form=out"],
    "empty-input-is-returned-itself": ["ops/native_dropout/t0x3,0.5,True/overwrite=x"],
    "kron-misses-a-stale-operand": ["ops/kron/t3,t3/overwrite=x"],
    "scattered-extreme-ties-with-the-old-value": [
        "ops/scatter_reduce/t3x4,-1,i3x6,t3x6,amax,include_self=False/values=two-zeros",
        "ops/scatter_reduce/t3x4,-1,i3x6,t3x6,amax,include_self=False/values=ties",
    ],
    "native-dropout-without-train": ["ops/native_dropout/t2003,0.75,None/plain"],
    "group-norm-recorded-gradient-in-float16": [
        "ops/group_norm/t2x4x2x2,2,t4,t4/values=huge,dtype=float16"
    ],
    "det-of-a-singular-matrix": ["ops/linalg.det/singular3x3/plain"],
    "sinc-and-i1-at-zero": ["ops/sinc/t1/values=zeros"],
    "hypot-at-the-origin": ["ops/hypot/t2x3,t/values=zeros"],
    "copysign-second-gradient-at-zero": ["ops/copysign/t2x3,t3/values=zeros"],
    "logit-second-gradient-outside-eps": ["ops/logit/t2x3,eps=0.5/values=zeros"],
    "std-second-gradient-at-zero": ["ops/std/t2/values=zeros"],
    "rescaling-second-gradient-at-zero": ["ops/normalize/t3x1/values=zeros"],
    "normalize-zeros-in-float16": ["ops/normalize/t2x3/values=zeros,dtype=float16"],
    "cosine-similarity-of-a-short-vector": ["ops/cosine_similarity/t2x1,t2x3/values=tiny"],
    "cosine-similarity-second-gradient-at-zero": ["ops/cosine_similarity/t2x1,t2x3/values=zeros"],
    "cdist-of-equal-rows-second-gradient": ["ops/cdist/t27x3,t2x3/values=ties"],
    "distance-of-equal-rows-in-float16": [
        "ops/triplet_margin_with_distance_loss/t4x3,t4x3,t4x3/values=zeros,dtype=mixed-half"
    ],
    "scattered-product-of-two-zeros": ["ops/index_reduce/t4,-1,i6,t6,prod/values=zeros"],
    "cumprod-second-tangent-at-zero": ["ops/linalg.vander/t3/values=zeros/mode=jvp-jvp"],
    "logcumsumexp-third-gradient": ["ops/logcumsumexp/t3x1,dim=0/plain/mode=third"],
    "det-higher-derivatives-if-singular": ["ops/linalg.det/singular2x2x2/plain/mode=third"],
    "trigamma-precision": ["ops/polygamma/1,t/plain"],
    "digamma-derivative-precision": ["ops/digamma/t1/plain"],
    "hardsigmoid-slope-in-float32": ["ops/hardsigmoid/t2x3/plain"],
    "expm1-derivative-precision": ["ops/expm1/t1/values=large"],
    "softsign-derivative-precision": ["ops/softsign/t1/values=huge"],
    "derivatives-near-zero-precision": ["ops/sinc/t1/values=tiny"],
    "log-ndtr-derivative-precision": ["ops/special.log_ndtr/t1/values=large"],
    "logcumsumexp-derivative-precision": ["ops/logcumsumexp/t3x1,dim=-1/values=huge"],
    "logcumsumexp-tangent-precision": ["ops/logcumsumexp/t3x1,dim=0/plain/mode=jvp"],
    "product-third-gradient-precision": ["ops/cumprod/t2x3x4,dim=0/form=inplace/mode=third"],
    "cross-entropy-with-a-large-pos-weight": [
        "ops/binary_cross_entropy_with_logits/t2x3,t2x3,pos_weight=t3,reduction=none/x=expanded,y=transposed,values=huge,tracked=x"
    ],
    "out-of-a-composite-accepts-tracked-arguments": ["ops/inner/t3,t3/form=out-tracked"],
    "take-along-dim-out-of-range": ["ops/take_along_dim/t3x4,i3x2,1/invalid=index-out-of-range"],
    "trapezoid-of-no-points": ["ops/trapezoid/t0x3,dim=0/plain"],
    "group-norm-with-a-bias-alone": ["ops/group_norm/t0x4x2,2,None,t4/plain"],
    "inverse-hyperbolic-in-place": ["ops/acosh/t1/form=inplace"],
    "cond-overwrites-its-result": ["ops/linalg.cond/invertible1x1,p=1/plain"],
    "view-of-a-strided-operand": ["ops/kron/t2x3,t2x2/y=transposed"],
    "pixel-shuffle-of-permuted-volumes": [
        "ops/pixel_shuffle/t2x1x8x2x2,upscale_factor=2/x=channels-last"
    ],
    "index-reduce-of-an-expanded-half-source": [
        "ops/index_reduce/t3x4,-1,i6,t3x6,prod/z=expanded,dtype=float16"
    ],
    "lu-unpack-of-pivots-alone": ["ops/lu_unpack/t1x1,pivots1,unpack_data=False/plain"],
    "area-interpolation-to-nothing": [
        "ops/interpolate.area/t1x1x1x1,scale_factor=0.75,mode=area/plain"
    ],
    "grid-sample-reflection-in-half-precision": [
        "ops/grid_sample/t2x2x3x4,t2x2x3x2,padding_mode=reflection,align_corners=False/dtype=float16"
    ],
    "sgn-accumulates-into-a-zero-tensor": ["ops/sgn/t1/plain/mode=partial"],
    "tangent-of-a-copy-is-a-view": ["ops/squeeze_copy/t2x1x3/overwrite=x/mode=jvp"],
    "scattered-product-drops-its-tangent": ["ops/scatter_reduce/t4,0,i6,t6,prod/plain/mode=jvp"],
    "logcumsumexp-tangent-of-nothing": ["ops/logcumsumexp/t0x3,dim=0/plain/mode=jvp"],
    "conv1d-of-a-bias-forward-over-reverse": [
        "ops/conv1d/t2x2x4,t3x2x2,t3/dtype=float32,tracked=z/mode=jvp-vjp"
    ],
    "determinant-second-tangent": ["ops/logdet/dominant1x1/plain/mode=jvp-jvp"],
    "vmap-cdist-backward": ["ops/cdist/t2x131,t3x131/plain/mode=vmap"],
    "vmap-grid-sample-with-a-later-batch": [
        "ops/grid_sample/t1x1x1x1,t1x2x2x2,align_corners=True/plain/mode=vmap"
    ],
    "vmap-recurrent-cell": [
        "ops/gru/t5x2x2,t2x2x3,(t9x2,t9x3,t9x3,t9x3),False,2,0.0,True,False,False/plain/mode=vmap"
    ],
    "vmap-nanmedian-of-nothing": ["ops/nanmedian.all/t3x0/plain/mode=vmap"],
    "vmap-aminmax-of-all": ["ops/aminmax/t2x3x4,keepdim=True/plain/mode=vmap"],
    "vmap-roll-of-a-0-d-sample": ["ops/roll/t,shifts=1/plain/mode=vmap"],
    "vmap-cross-entropy-with-a-wider-weight": [
        "ops/binary_cross_entropy_with_logits/t1,t1,weight=t1/values=ties,dtype=mixed,tracked=x,same=xy,overwrite=result,cotangent=expanded/mode=vmap"
    ],
    "vmap-compares-with-a-wider-number": [
        "ops/fmax/t2x3,t/form=method,values=ties,dtype=mixed,cotangent=transposed/mode=vmap"
    ],
    "group-norm-tangent-of-channels-last": [
        "ops/group_norm/t2x4x2x2,2,t4,t4/x=channels-last/mode=jvp"
    ],
    "vmap-median-of-an-expanded-sample": ["ops/nanmedian.all/t3x1/x=expanded/mode=vmap"],
    "pdist-of-no-rows": ["ops/pdist/t0x3/plain"],
    "group-norm-of-a-channels-last-constant": [
        "ops/group_norm/t2x4x2x2,2,t4,t4/x=channels-last,tracked=y"
    ],
    "view-copy-tangent-of-a-strided-input": ["ops/view_copy/t3x4,(12)/x=transposed/mode=jvp"],
}
# Their cases always end the process that runs them.
CRASHING = (
    "pdist-of-no-rows",
    "group-norm-of-a-channels-last-constant",
    "hook-on-a-written-hidden-view",
)


@cache
def cases_showing(name):
    if name in PROGRAMS:
        return [case_of(name, *PROGRAMS[name])]
    selection = Selection(case=tuple(CASE_IDS[name]))
    found = [case for batch in selection.batches() for case in selection.cases(batch)]
    assert len(found) == len(CASE_IDS[name])
    return found
