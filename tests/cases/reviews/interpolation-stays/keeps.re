ds_write.*v_interp
