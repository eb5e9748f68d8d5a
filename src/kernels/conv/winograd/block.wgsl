// Statements that transform a block along both axes, with the functions of lines.wgsl that are named after KIND.
// READ is a call that lacks only an element's two coordinates. The results are left in the lines row0, row1 and so on,
// and unless they are outputs they are also stored as the item's points.
#for i in 0..HEIGHT
    var across${i}: Line = empty_line();
    #for j in 0..WIDTH
        across${i}.v${j} = ${READ}${i}u, ${j}u);
    #end
    across${i} = ${KIND}_${TILE1}(across${i});
#end
#for i in 0..(KIND == "outputs" ? TILE0 : SPAN0)
    var row${i}: Line = empty_line();
#end
#for j in 0..(KIND == "outputs" ? TILE1 : SPAN1)
    var column${j}: Line = empty_line();
    #for i in 0..HEIGHT
        column${j}.v${i} = across${i}.v${j};
    #end
    column${j} = ${KIND}_${TILE0}(column${j});
    #for i in 0..(KIND == "outputs" ? TILE0 : SPAN0)
        row${i}.v${j} = column${j}.v${i};
        #if KIND != "outputs"
            points[place_in_point(item, 1u) + ${i * SPAN1 + j}u * p.point_stride] = row${i}.v${j};
        #end
    #end
#end
