/* Convolutions, as the direct method does them: padding is counted and a bias is not. */
#include "analysis/costs/table.h"
#include "common/text.h"

/* How many places along a spatial axis the filter is applied at. */
static double places(const struct kf_aten_call *call, size_t axis, double size, double filter)
{
    const struct kf_aten_arg *padding = kf_aten_arg(call, "padding");
    if (padding && kf_text_equal(padding->text, "same"))
        return size;
    double reach = kf_aten_number(call, "dilation", axis, 1) * (filter - 1) + 1;
    double room = size + 2 * kf_aten_number(call, "padding", axis, 0) - reach;
    double steps = room / kf_aten_number(call, "stride", axis, 1);
    return steps >= 0 && steps < 0x1p62 ? (double)(int64_t)steps + 1 : 0;
}

/* Each weight does one multiply-add at each place. Its shape already allows for groups. */
static bool count(const struct kf_aten_call *call, bool transposed, struct kf_cost *cost)
{
    const struct kf_tensor *input = kf_aten_tensor(call, "input self");
    const struct kf_tensor *weight = kf_aten_tensor(call, "weight");
    if (!input || !weight || weight->shape.count < 3)
        return false;
    int64_t axes = (int64_t)weight->shape.count - 2;
    cost->flops = 2 * kf_tensor_elements(weight) * kf_tensor_size(input, -axes - 2);
    for (int64_t axis = 0; axis < axes; axis++) {
        double size = kf_tensor_size(input, axis - axes);
        double filter = kf_tensor_size(weight, axis - axes);
        cost->flops *= transposed ? size : places(call, (size_t)axis, size, filter);
    }
    return true;
}

static bool forward(const struct kf_op *op, const struct kf_aten_call *call, struct kf_cost *cost)
{
    (void)op;
    return count(call, kf_aten_number(call, "transposed", 0, 0) != 0, cost);
}

static bool transpose(const struct kf_op *op, const struct kf_aten_call *call, struct kf_cost *cost)
{
    (void)op;
    return count(call, true, cost);
}

/* The gradient of the input and that of the weight each cost one forward pass. */
static bool backward(const struct kf_op *op, const struct kf_aten_call *call, struct kf_cost *cost)
{
    bool of_input = kf_aten_number(call, "output_mask", 0, 1) != 0;
    bool of_weight = kf_aten_number(call, "output_mask", 1, 1) != 0;
    if (!forward(op, call, cost))
        return false;
    cost->flops *= of_input + of_weight;
    if (!of_input)
        cost->unread = of_weight ? "weight" : "input self weight";
    else if (!of_weight)
        cost->unread = "input self";
    return true;
}

const struct kf_op kf_convolution_ops[] = {
    {"convolution _convolution convolution_overrideable conv1d conv2d conv3d cudnn_convolution "
     "cudnn_convolution_relu cudnn_convolution_add_relu miopen_convolution "
     "miopen_convolution_relu miopen_convolution_add_relu miopen_depthwise_convolution "
     "mkldnn_convolution _conv_depthwise2d conv_depthwise3d _slow_conv2d_forward "
     "slow_conv3d_forward slow_conv_dilated2d slow_conv_dilated3d _nnpack_spatial_convolution",
     .rule = forward, .kind = KF_WORK_CONVOLUTION},
    {"conv_transpose1d conv_transpose2d conv_transpose3d cudnn_convolution_transpose "
     "miopen_convolution_transpose slow_conv_transpose2d slow_conv_transpose3d",
     .rule = transpose, .kind = KF_WORK_CONVOLUTION},
    {"convolution_backward convolution_backward_overrideable _slow_conv2d_backward",
     .rule = backward, .kind = KF_WORK_CONVOLUTION},
    {0},
};
