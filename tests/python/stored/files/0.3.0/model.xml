<?xml version="1.0"?>
<net name="onnx_Frontend_IR" version="11">
	<layers>
		<layer id="0" name="image" type="Parameter" version="opset1">
			<data shape="1,3,?,9" element_type="f32" />
			<rt_info>
				<attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" />
			</rt_info>
			<output>
				<port id="0" precision="FP32" names="image">
					<dim>1</dim>
					<dim>3</dim>
					<dim>-1</dim>
					<dim>9</dim>
				</port>
			</output>
		</layer>
		<layer id="1" name="matrices" type="Parameter" version="opset1">
			<data shape="2,2,3" element_type="f32" />
			<rt_info>
				<attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" />
			</rt_info>
			<output>
				<port id="0" precision="FP32" names="matrices">
					<dim>2</dim>
					<dim>2</dim>
					<dim>3</dim>
				</port>
			</output>
		</layer>
		<layer id="2" name="index" type="Parameter" version="opset1">
			<data shape="2" element_type="i64" />
			<output>
				<port id="0" precision="I64" names="index">
					<dim>2</dim>
				</port>
			</output>
		</layer>
		<layer id="3" name="valid_size" type="Parameter" version="opset1">
			<data shape="2,2" element_type="i64" />
			<output>
				<port id="0" precision="I64" names="valid_size">
					<dim>2</dim>
					<dim>2</dim>
				</port>
			</output>
		</layer>
		<layer id="4" name="levels" type="Parameter" version="opset1">
			<data shape="1,2" element_type="i64" />
			<output>
				<port id="0" precision="I64" names="levels">
					<dim>1</dim>
					<dim>2</dim>
				</port>
			</output>
		</layer>
		<layer id="5" name="locations" type="Parameter" version="opset1">
			<data shape="2,5,1,1,2,2" element_type="f32" />
			<rt_info>
				<attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" />
			</rt_info>
			<output>
				<port id="0" precision="FP32" names="locations">
					<dim>2</dim>
					<dim>5</dim>
					<dim>1</dim>
					<dim>1</dim>
					<dim>2</dim>
					<dim>2</dim>
				</port>
			</output>
		</layer>
		<layer id="6" name="weights" type="Parameter" version="opset1">
			<data shape="2,5,1,1,2" element_type="f32" />
			<rt_info>
				<attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" />
			</rt_info>
			<output>
				<port id="0" precision="FP32" names="weights">
					<dim>2</dim>
					<dim>5</dim>
					<dim>1</dim>
					<dim>1</dim>
					<dim>2</dim>
				</port>
			</output>
		</layer>
		<layer id="7" name="decay" type="Parameter" version="opset1">
			<data shape="5,5" element_type="f32" />
			<rt_info>
				<attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" />
			</rt_info>
			<output>
				<port id="0" precision="FP32" names="decay">
					<dim>5</dim>
					<dim>5</dim>
				</port>
			</output>
		</layer>
		<layer id="8" name="ShapeOf_9" type="ShapeOf" version="opset3">
			<data output_type="i64" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>3</dim>
					<dim>-1</dim>
					<dim>9</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="I64">
					<dim>4</dim>
				</port>
			</output>
		</layer>
		<layer id="9" name="Constant_10" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="0" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		</layer>
		<layer id="10" name="Constant_11" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="8" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		</layer>
		<layer id="11" name="Constant_12" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="16" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		</layer>
		<layer id="12" name="Constant_14" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="24" size="8" />
			<output>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</output>
		</layer>
		<layer id="13" name="node_Shape_0" type="Slice" version="opset8">
			<input>
				<port id="0" precision="I64">
					<dim>4</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
				<port id="2" precision="I64">
					<dim>1</dim>
				</port>
				<port id="3" precision="I64">
					<dim>1</dim>
				</port>
				<port id="4" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="5" precision="I64" names="val_0">
					<dim>1</dim>
				</port>
			</output>
		</layer>
		<layer id="14" name="node_sym_size_int_1" type="Squeeze" version="opset1">
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="I64" names="sym_size_int_1" />
			</output>
		</layer>
		<layer id="15" name="val_1" type="Const" version="opset1">
			<data element_type="i64" shape="" offset="0" size="8" />
			<output>
				<port id="0" precision="I64" names="val_1" />
			</output>
		</layer>
		<layer id="16" name="node_floordiv" type="Divide" version="opset1">
			<data auto_broadcast="numpy" m_pythondiv="false" />
			<input>
				<port id="0" precision="I64" />
				<port id="1" precision="I64" />
			</input>
			<output>
				<port id="2" precision="I64" names="floordiv" />
			</output>
		</layer>
		<layer id="17" name="val_3" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="32" size="8" />
			<output>
				<port id="0" precision="I64" names="val_3">
					<dim>1</dim>
				</port>
			</output>
		</layer>
		<layer id="18" name="node_Reshape_4" type="Reshape" version="opset1">
			<data special_zero="true" />
			<input>
				<port id="0" precision="I64" />
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="I64" names="val_4">
					<dim>1</dim>
				</port>
			</output>
		</layer>
		<layer id="19" name="val_5" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="40" size="8" />
			<output>
				<port id="0" precision="I64" names="val_5">
					<dim>1</dim>
				</port>
			</output>
		</layer>
		<layer id="20" name="node_Concat_6" type="Concat" version="opset1">
			<data axis="0" />
			<input>
				<port id="0" precision="I64">
					<dim>1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="I64" names="val_6">
					<dim>2</dim>
				</port>
			</output>
		</layer>
		<layer id="21" name="node_warp_crops" type="Oneop" version="extension">
			<data library="oneop" operator="WarpCrops" present="15" run_time="size" dtypes="1, 1, 7, 7" a_size="0 " a_interpolation="4 linear" a_border="4 constant" a_border_value="6 0 " a_inverse="1 0 " a_layout="4 nchw" a_mean="6 0 " a_std="6 1065353216 " a_reverse_channels="1 0 " a_dtype="4 float32" a_pad_value="2 1056964608 " />
			<rt_info>
				<attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" />
			</rt_info>
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>3</dim>
					<dim>-1</dim>
					<dim>9</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>2</dim>
					<dim>2</dim>
					<dim>3</dim>
				</port>
				<port id="2" precision="I64">
					<dim>2</dim>
				</port>
				<port id="3" precision="I64">
					<dim>2</dim>
					<dim>2</dim>
				</port>
				<port id="4" precision="I64">
					<dim>2</dim>
				</port>
			</input>
			<output>
				<port id="5" precision="FP32" names="warp_crops">
					<dim>2</dim>
					<dim>3</dim>
					<dim>-1</dim>
					<dim>-1</dim>
				</port>
			</output>
		</layer>
		<layer id="22" name="val_14" type="Const" version="opset1">
			<data element_type="i64" shape="3" offset="48" size="24" />
			<output>
				<port id="0" precision="I64" names="val_14">
					<dim>3</dim>
				</port>
			</output>
		</layer>
		<layer id="23" name="node_Reshape_16" type="Reshape" version="opset1">
			<data special_zero="false" />
			<rt_info>
				<attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" />
			</rt_info>
			<input>
				<port id="0" precision="FP32">
					<dim>2</dim>
					<dim>3</dim>
					<dim>-1</dim>
					<dim>-1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>3</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32" names="view">
					<dim>2</dim>
					<dim>3</dim>
					<dim>-1</dim>
				</port>
			</output>
		</layer>
		<layer id="24" name="Constant_25" type="Const" version="opset1">
			<data element_type="i64" shape="3" offset="72" size="24" />
			<output>
				<port id="0" precision="I64">
					<dim>3</dim>
				</port>
			</output>
		</layer>
		<layer id="25" name="node_transpose" type="Transpose" version="opset1">
			<rt_info>
				<attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" />
			</rt_info>
			<input>
				<port id="0" precision="FP32">
					<dim>2</dim>
					<dim>3</dim>
					<dim>-1</dim>
				</port>
				<port id="1" precision="I64">
					<dim>3</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32" names="transpose">
					<dim>2</dim>
					<dim>-1</dim>
					<dim>3</dim>
				</port>
			</output>
		</layer>
		<layer id="26" name="val_13" type="Const" version="opset1">
			<data element_type="i64" shape="1" offset="0" size="8" />
			<output>
				<port id="0" precision="I64" names="val_13">
					<dim>1</dim>
				</port>
			</output>
		</layer>
		<layer id="27" name="node_unsqueeze" type="Unsqueeze" version="opset1">
			<rt_info>
				<attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" />
			</rt_info>
			<input>
				<port id="0" precision="FP32">
					<dim>2</dim>
					<dim>-1</dim>
					<dim>3</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
				</port>
			</input>
			<output>
				<port id="2" precision="FP32" names="unsqueeze">
					<dim>2</dim>
					<dim>-1</dim>
					<dim>1</dim>
					<dim>3</dim>
				</port>
			</output>
		</layer>
		<layer id="28" name="node_deformable_attention" type="Oneop" version="extension">
			<data library="oneop" operator="DeformableAttention" present="15" run_time="" dtypes="1, 7, 1, 1" />
			<rt_info>
				<attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" />
			</rt_info>
			<input>
				<port id="0" precision="FP32">
					<dim>2</dim>
					<dim>-1</dim>
					<dim>1</dim>
					<dim>3</dim>
				</port>
				<port id="1" precision="I64">
					<dim>1</dim>
					<dim>2</dim>
				</port>
				<port id="2" precision="FP32">
					<dim>2</dim>
					<dim>5</dim>
					<dim>1</dim>
					<dim>1</dim>
					<dim>2</dim>
					<dim>2</dim>
				</port>
				<port id="3" precision="FP32">
					<dim>2</dim>
					<dim>5</dim>
					<dim>1</dim>
					<dim>1</dim>
					<dim>2</dim>
				</port>
			</input>
			<output>
				<port id="4" precision="FP32" names="deformable_attention">
					<dim>2</dim>
					<dim>5</dim>
					<dim>3</dim>
				</port>
			</output>
		</layer>
		<layer id="29" name="node_square_plus" type="Oneop" version="extension">
			<data library="ops_0_3_0" operator="SquarePlus" present="1" run_time="" dtypes="1" a_b="2 1073741824 " />
			<rt_info>
				<attribute name="DisablePrecisionConversion" version="0" value="dynamic:bf16,f16" />
			</rt_info>
			<input>
				<port id="0" precision="FP32">
					<dim>2</dim>
					<dim>5</dim>
					<dim>3</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="FP32" names="square_plus">
					<dim>2</dim>
					<dim>5</dim>
					<dim>3</dim>
				</port>
			</output>
		</layer>
		<layer id="30" name="getitem" type="Oneop" version="extension">
			<data library="oneop" operator="SelectiveScan" present="95" run_time="" dtypes="1, 1, 1, 1, 1, 0, 1, 0, 0" a_delta_softplus="1 1 " />
			<input>
				<port id="0" precision="FP32">
					<dim>2</dim>
					<dim>5</dim>
					<dim>3</dim>
				</port>
				<port id="1" precision="FP32">
					<dim>2</dim>
					<dim>5</dim>
					<dim>3</dim>
				</port>
				<port id="2" precision="FP32">
					<dim>5</dim>
					<dim>5</dim>
				</port>
				<port id="3" precision="FP32">
					<dim>2</dim>
					<dim>5</dim>
					<dim>3</dim>
				</port>
				<port id="4" precision="FP32">
					<dim>2</dim>
					<dim>5</dim>
					<dim>3</dim>
				</port>
				<port id="5" precision="FP32">
					<dim>2</dim>
					<dim>5</dim>
					<dim>3</dim>
				</port>
			</input>
			<output>
				<port id="6" precision="FP32" names="getitem">
					<dim>2</dim>
					<dim>5</dim>
					<dim>3</dim>
				</port>
				<port id="7" precision="FP32" names="selective_scan__1">
					<dim>2</dim>
					<dim>5</dim>
					<dim>5</dim>
				</port>
			</output>
		</layer>
		<layer id="31" name="getitem/sink_port_0" type="Result" version="opset1" output_names="getitem">
			<input>
				<port id="0" precision="FP32">
					<dim>2</dim>
					<dim>5</dim>
					<dim>3</dim>
				</port>
			</input>
		</layer>
	</layers>
	<edges>
		<edge from-layer="0" from-port="0" to-layer="8" to-port="0" />
		<edge from-layer="0" from-port="0" to-layer="21" to-port="0" />
		<edge from-layer="1" from-port="0" to-layer="21" to-port="1" />
		<edge from-layer="2" from-port="0" to-layer="21" to-port="2" />
		<edge from-layer="3" from-port="0" to-layer="21" to-port="3" />
		<edge from-layer="4" from-port="0" to-layer="28" to-port="1" />
		<edge from-layer="5" from-port="0" to-layer="28" to-port="2" />
		<edge from-layer="6" from-port="0" to-layer="28" to-port="3" />
		<edge from-layer="7" from-port="0" to-layer="30" to-port="2" />
		<edge from-layer="8" from-port="1" to-layer="13" to-port="0" />
		<edge from-layer="9" from-port="0" to-layer="13" to-port="1" />
		<edge from-layer="10" from-port="0" to-layer="13" to-port="2" />
		<edge from-layer="11" from-port="0" to-layer="13" to-port="3" />
		<edge from-layer="12" from-port="0" to-layer="13" to-port="4" />
		<edge from-layer="13" from-port="5" to-layer="14" to-port="0" />
		<edge from-layer="14" from-port="1" to-layer="16" to-port="0" />
		<edge from-layer="15" from-port="0" to-layer="16" to-port="1" />
		<edge from-layer="16" from-port="2" to-layer="18" to-port="0" />
		<edge from-layer="17" from-port="0" to-layer="18" to-port="1" />
		<edge from-layer="18" from-port="2" to-layer="20" to-port="0" />
		<edge from-layer="19" from-port="0" to-layer="20" to-port="1" />
		<edge from-layer="20" from-port="2" to-layer="21" to-port="4" />
		<edge from-layer="21" from-port="5" to-layer="23" to-port="0" />
		<edge from-layer="22" from-port="0" to-layer="23" to-port="1" />
		<edge from-layer="23" from-port="2" to-layer="25" to-port="0" />
		<edge from-layer="24" from-port="0" to-layer="25" to-port="1" />
		<edge from-layer="25" from-port="2" to-layer="27" to-port="0" />
		<edge from-layer="26" from-port="0" to-layer="27" to-port="1" />
		<edge from-layer="27" from-port="2" to-layer="28" to-port="0" />
		<edge from-layer="28" from-port="4" to-layer="29" to-port="0" />
		<edge from-layer="29" from-port="1" to-layer="30" to-port="0" />
		<edge from-layer="29" from-port="1" to-layer="30" to-port="1" />
		<edge from-layer="29" from-port="1" to-layer="30" to-port="3" />
		<edge from-layer="29" from-port="1" to-layer="30" to-port="4" />
		<edge from-layer="29" from-port="1" to-layer="30" to-port="5" />
		<edge from-layer="30" from-port="6" to-layer="31" to-port="0" />
	</edges>
	<rt_info>
		<info name="OpenVINO Runtime" value="2026.5.1-23908-ab249a03430-releases/2026/5.1" />
		<framework>
			<oneop.libraries value="{&quot;oneop&quot;: 1, &quot;ops_0_3_0&quot;: 1}" />
		</framework>
	</rt_info>
</net>
