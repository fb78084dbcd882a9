"""Which standard operators each vendor reads."""

# From the operator table of NVIDIA's ONNX parser. Later releases may take more.
TENSORRT_OPSETS = range(9, 25)
TENSORRT_REFUSES = frozenset(
    """
    AffineGrid Bernoulli BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor BlackmanWindow
    CenterCropPad Col2Im Compress ConcatFromSequence ConvInteger DFT Det DynamicQuantizeLinear
    HammingWindow HannWindow ImageDecoder MatMulInteger MaxRoiPool MaxUnpool MelWeightMatrix
    Multinomial NegativeLogLikelihoodLoss Optional OptionalGetElement OptionalHasElement
    QLinearConv QLinearMatMul RegexFullMatch SequenceAt SequenceConstruct SequenceEmpty
    SequenceErase SequenceInsert SequenceLength SequenceMap SoftmaxCrossEntropyLoss SplitToSequence
    StringConcat StringNormalizer StringSplit TfIdfVectorizer Unique
    """.split()  # noqa: SIM905
)

# From the ONNX plugins in Huawei's public CANN 9 sources, which are not all that CANN has.
ASCEND_OPSETS = range(11, 19)
ASCEND_REGISTERS = frozenset(
    """
    Abs Add And ArgMax ArgMin AveragePool BatchNormalization Bernoulli BitShift Cast CastLike Celu
    Clip Col2Im Compress Concat ConcatFromSequence Constant ConstantOfShape Conv ConvTranspose
    CumSum DepthToSpace Det Div Einsum Elu Equal Expand EyeLike Flatten Floor GRU Gather
    GatherElements GatherND Gemm GlobalLpPool GlobalMaxPool Greater GreaterOrEqual GridSample
    HardSigmoid Hardmax Identity If InstanceNormalization IsInf IsNaN LRN LSTM LayerNormalization
    LeakyRelu Less LessOrEqual LogSoftmax LpNormalization LpPool MatMul Max MaxPool MaxRoiPool
    MaxUnpool Mean MeanVarianceNormalization Min Mish Mod Mul Multinomial Neg NonMaxSuppression
    NonZero Not OneHot Pad RandomNormal RandomNormalLike RandomUniform RandomUniformLike Range
    Reciprocal ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
    ReduceSumSquare Relu Reshape Resize ReverseSequence RoiAlign Round ScatterElements ScatterND
    Selu SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength
    Shape Shrink Sigmoid Size Slice Softmax SoftmaxCrossEntropyLoss SpaceToDepth Split
    SplitToSequence Squeeze Sub Sum Tanh ThresholdedRelu Tile TopK Transpose Trilu Unique Unsqueeze
    Where Xor
    """.split()  # noqa: SIM905
)
